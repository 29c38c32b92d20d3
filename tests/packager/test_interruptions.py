"""Builds that share a cache, are killed, or run out of disk."""

import random
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import is_running, kernel, limit, wait_until


@pytest.fixture
def temporary(project):
    """The project's TMPDIR. Its path is short, or cubinet would use /tmp instead."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        project.env["TMPDIR"] = folder
        yield Path(folder)


def test_sixteen_builds_share_a_cold_cache_while_it_is_evicted(project):
    names = [f"{i % 8}.cubinet" for i in range(16)]
    builds = [project.start("build", "m.json", "-o", name) for name in names]
    while any(build.poll() is None for build in builds):
        project.run("cache", "--max-size", "4K")
        time.sleep(0.05)
    for build in builds:
        assert "warning" not in build.communicate()[1] and build.returncode == 0
    assert {(project.root / name).read_bytes() for name in names} == {project.clean()}


def test_kills_at_random_moments(project, temporary):
    old = project.built()
    project.manifest(kernel(range(2, 20)))
    began = time.monotonic()
    new = project.clean()
    duration = time.monotonic() - began
    names = {path.name for path in project.root.iterdir()}
    generator = random.Random(4)
    for _ in range(6):
        project.archive.write_bytes(old)
        with project.start("build", "m.json", "-o", project.archive) as build:
            time.sleep(generator.uniform(0, duration))
            build.kill()
        assert project.archive.read_bytes() in (old, new)
        for path in project.root.iterdir():
            assert path.name in names or path.read_bytes() == new
        assert project.built() == new
        for entry in sorted(project.cache.glob("*/*/*"))[generator.randrange(2) :: 2]:
            entry.unlink()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_nothing_and_the_next_run_resumes(project, temporary, number):
    nvcc = project.wrap_nvcc()
    pid = nvcc.hooks / "pid"
    nvcc.on("cubin", "if grep -q ILi3E kernel.ptx; then sleep 600 & echo $! >$HOOKS/pid; wait; fi")
    default = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    with project.start("build", "m.json", "-o", project.archive, "-j1", **default) as build:
        wait_until(lambda: pid.exists() and pid.read_text())
        build.send_signal(number)
        assert build.wait(60) == -number
    wait_until(lambda: not is_running(int(pid.read_text())))
    assert sorted(path.name for path in project.root.iterdir()) == ["m.json", "scale.cu"]
    assert not list(temporary.iterdir())
    nvcc.behave()
    result = project.build()
    assert (result["cached"], result["compiled"]) == (1, 1)


def test_a_closed_pipe_leaves_nothing(project, temporary):
    project.manifest(kernel(range(2, 10)))
    with project.start("build", "m.json", "-o", project.archive) as build:
        build.stderr.close()
        assert build.wait(120) == -signal.SIGPIPE
    assert not list(temporary.iterdir())


def test_what_a_killed_build_left_is_swept_by_a_later_one(project, temporary):
    nvcc = project.wrap_nvcc()
    nvcc.on("ptx", "touch -d '1 hour ago' .; kill -9 $PPID; exit")
    project.refused(status=-signal.SIGKILL)
    assert len(list(temporary.iterdir())) == 1
    project.misses()
    assert not list(temporary.iterdir())


def test_a_file_size_limit(project):
    project.build()
    project.manifest(version="2")
    message = project.refused(preexec_fn=limit(resource.RLIMIT_FSIZE, 512))
    assert "Free some" in message


def on_a_small_disk(folder, kilobytes, full):
    """A command prefix that mounts a tmpfs on the folder, in a private namespace."""
    unshare = [shutil.which("unshare"), "--map-root-user", "--mount"]
    folder.mkdir(exist_ok=True)
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "none", folder]).returncode != 0:
        pytest.skip("this machine does not allow mount namespaces")
    fill = 'cat /dev/zero >"$0/fill" 2>/dev/null;' if full else ""
    script = (
        f'mount -t tmpfs -o size={kilobytes}k none "$0"; {fill} "$@"; s=$?; ls -A "$0"; exit $s'
    )
    return [*unshare, "sh", "-c", script, str(folder)]


def test_a_full_output_disk(project):
    prefix = on_a_small_disk(project.root / "disk", 4, full=True)
    result = project.run(
        "build", "m.json", "-o", "disk/a", "--lock", "lock", prefix=prefix, status=1
    )
    assert "cannot write disk/a: No space left on device. Free some" in result.stderr
    assert result.stdout == "fill\n" and not (project.root / "lock").exists()
    assert project.misses() == []


def test_a_full_cache_disk(project):
    prefix = on_a_small_disk(project.cache, 4, full=True)
    result = project.run("build", "m.json", "-o", project.archive, prefix=prefix)
    assert "not being cached" in result.stderr and "No space left" in result.stderr
    assert len(project.artifacts()) == 2


@pytest.mark.parametrize("kilobytes", [4, 256])
def test_a_full_temporary_disk(project, temporary, kilobytes):
    message = project.refused(prefix=on_a_small_disk(temporary, kilobytes, full=False))
    assert "No space left" in message and "TMPDIR" in message
    assert len(project.misses()) == 2


def test_a_full_disk_under_standard_output(sample):
    with open("/dev/full", "w") as full:
        assert "No space left" in sample.run("ls", sample.archive, stdout=full, status=1).stderr
