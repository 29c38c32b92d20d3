"""The cache's size limit, and a cache that several users share."""

import os

from harness import kernel


def test_a_build_keeps_the_cache_within_its_limit(project):
    def sparse(name, size, used):
        path = project.cache / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.truncate(path, size)
        for each in path, path.parent:
            os.utime(each, (used, used))
        return path

    unpacked = sparse("recordings/shared-0123/f0", 6 << 30, used=1)
    kept = sparse("recordings/record-0123/only-copy", 1 << 30, used=1)
    for each in unpacked, kept:
        sparse(each.with_name("cubinet-caches.lock"), 0, used=1)
    old, newer = (sparse(f"v1/00/{used:064}", 6 << 30, used) for used in (2, 3))
    assert "CUBINET_CACHE_SIZE is 'big'" in project.refused(
        env={"CUBINET_CACHE_SIZE": "big"}, status=2
    )
    project.build(env={"CUBINET_CACHE_SIZE": "none"})
    assert unpacked.exists() and old.exists()

    project.manifest(kernel([2, 3, 4]))
    assert project.build()["compiled"] == 1
    assert [path.exists() for path in (unpacked, old, newer, kept)] == [False, False, True, True]
    assert project.json("cache")["limit"] == 10 << 30

    project.manifest(kernel([2, 3, 4, 5]))
    project.build(env={"CUBINET_CACHE_SIZE": "5G\n"})
    assert not newer.exists() and project.misses() == []


def test_eviction_passes_over_what_it_may_not_remove(project):
    def entry(shelf, used):
        path = project.cache / "v1" / shelf / shelf.ljust(64, "0")
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(100))
        os.utime(path, (used, used))
        return path

    hidden, foreign, old, newer, newest = (entry(f"0{used}", used) for used in range(5))
    hidden.parent.chmod(0o000)
    foreign.parent.chmod(0o555)
    # In a user namespace of its own, even root is bound by those permissions.
    unprivileged = {"prefix": ["unshare", "--user"] if os.geteuid() == 0 else []}
    result = project.run("cache", "--max-size=200", **unprivileged)
    assert "evicted 2 entries" in result.stdout
    assert "left 1 entry, 100 B" in result.stderr and "1 folder of" in result.stderr
    assert [path.exists() for path in (foreign, old, newer, newest)] == [True, False, False, True]
    result = project.json("cache", "--max-size=0", **unprivileged)
    assert [result[key] for key in ("evicted", "left", "left_size", "size")] == [1, 1, 100, 100]
    for path in hidden, foreign:
        path.parent.chmod(0o755)
