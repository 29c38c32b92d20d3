import os
import resource
import shutil
import subprocess

import pytest
from machine import shell, wait_until

MANY = "for i in $(seq 2000); do echo $i $i $i >f$i; done; seq 100000 >large"
CHECK = "cd $CACHE; cat * | md5sum"


@pytest.fixture
def digest(recorder):
    return recorder.record_folder(f"{MANY}; {CHECK}").stdout


def copies(machine):
    return [path for path in machine.unpacked.iterdir() if not path.name.startswith("run-")]


def test_eight_ranks_that_start_together_all_succeed(server, digest):
    words = "run", server.archive, "--strict", "--", *shell(CHECK)
    ranks = [server.start(*words) for _ in range(8)]
    assert [(rank.communicate()[0], rank.returncode) for rank in ranks] == [(digest, 0)] * 8
    assert len(copies(server)) == 1


@pytest.mark.parametrize("pattern", ["[0-9a-f]*/f1?", "run-*/_*/CACHE/f1?"])
def test_a_kill_while_unpacking_leaves_nothing_that_is_trusted(server, digest, pattern):
    with server.start("run", server.archive, "--", "sleep", "600") as process:
        wait_until(lambda: any(server.unpacked.glob(pattern)))
        process.kill()
    assert server.run(shell(CHECK), "--strict").stdout == digest


def test_a_full_disk_is_an_error_and_leaves_nothing_that_is_trusted(server, digest):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "Free some space" in server.run(["touch", "ran"], preexec_fn=limit, status=1).stderr
    assert not (server.home / "ran").exists()
    assert server.run(shell(CHECK), "--strict").stdout == digest


def test_files_that_were_changed_on_disk_are_unpacked_again(recorded):
    recorded.in_folder("true")
    for path in recorded.unpacked.rglob("*"):
        if path.is_file() and path.read_bytes() == b"two\n":
            path.chmod(0o600)
            path.write_text("bad\n")
    assert recorded.in_folder("cat b", "--strict").stdout == "two\n"


def test_a_read_only_archive_and_no_home_work(recorded):
    recorded.archive.chmod(0o400)
    for home in (None, recorded.home / "absent"):
        done = recorded.in_folder("cat b; pwd", env={"HOME": home})
        assert done.stdout.startswith("two\n") and f"/cubinet-{os.geteuid()}/" in done.stdout
        assert done.stderr == ""


@pytest.mark.parametrize("folder", [".cache", ".cache/cubinet/recordings"])
def test_a_folder_that_another_user_could_change_is_not_used(recorded, folder):
    recorded.in_folder("true")
    (recorded.home / folder).chmod(0o777)
    done = recorded.in_folder("pwd")
    assert f"another user could change {recorded.home / folder}" in done.stderr
    assert ".cache" not in done.stdout


def test_what_another_user_could_have_written_there_is_replaced(recorded):
    recorded.in_folder("true")
    for path in recorded.unpacked.rglob("*"):
        times = path.stat()
        if path.is_file() and path.read_bytes() == b"two\n":
            path.chmod(0o600)
            path.write_text("bad\n")
            os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        path.chmod(0o777 if path.is_dir() else 0o666)
    assert recorded.in_folder("cat b").stdout == "two\n"


@pytest.mark.parametrize("name", ["a b", "x" * 150])
def test_a_cache_folder_that_jits_cannot_work_in_is_passed_over(recorded, name):
    done = recorded.in_folder("cat b", "--cache-dir", recorded.home / name)
    assert done.stdout == "two\n" and "recordings are not unpacked in" in done.stderr


def test_eviction_covers_recordings_and_spares_those_in_use(recorder, recorded):
    other = recorder.home / "other.cubinet"
    recorder.record_folder("seq 100000 >large", output=other)
    recorded.in_folder("true", archive=other)
    words = "run", recorded.archive, "--strict", "--", *shell("echo; read line; cat $CACHE/b")
    with recorded.start(*words, stdin=subprocess.PIPE) as busy:
        busy.stdout.readline()
        assert recorded.json("cache")["size"] > 1_000_000
        after = recorded.json("cache", "--max-size", "0")
        assert (after["evicted"], after["entries"]) == (2, 2)
        assert busy.communicate("\n")[0] == "two\n"
    assert recorded.json("cache", "--max-size", "0")["size"] == 0
    shutil.rmtree(recorded.unpacked)
    assert recorded.in_folder("cat b").stdout == "two\n"


def test_a_new_recording_evicts_older_ones_beyond_the_caches_limit(recorded, recorder):
    recorded.in_folder("cat b")
    before = set(recorded.unpacked.iterdir())
    recorder.record_folder("echo three >b")
    assert recorded.in_folder("cat b", env={"CUBINET_CACHE_SIZE": "1"}).stdout == "three\n"
    assert before and not before & set(recorded.unpacked.iterdir())
