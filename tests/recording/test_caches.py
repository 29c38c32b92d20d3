import fcntl
import glob
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from machine import shell, wait_until

MANY = "for i in $(seq 2000); do echo $i $i $i >f$i; done; seq 100000 >large"
CHECK = "cd $CACHE; cat * | md5sum"
NO_LOCKS = """
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int flock(int descriptor, int how) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", descriptor);
  readlink(link, path, sizeof path - 1);
  return strstr(path, "/.cache/") ? errno = ENOSYS, -1 : 0;
}
"""


@pytest.fixture
def digest(recorder):
    return recorder.record_folder(f"{MANY}; {CHECK}").stdout


def test_eight_ranks_that_start_together_all_succeed(server, digest):
    ranks = [server.start("run", server.archive, "--", *shell(CHECK)) for _ in range(8)]
    assert [(rank.communicate(), rank.returncode) for rank in ranks] == [((digest, ""), 0)] * 8
    assert len(list(server.caches.iterdir())) == 1


@pytest.mark.parametrize("pattern", ["*/staging/1*", "*/_*/CACHE/f1?"])
def test_a_kill_while_filling_leaves_nothing_that_is_trusted(server, digest, pattern):
    with server.start("run", server.archive, "--", "sleep", "600") as process:
        wait_until(
            lambda: (
                glob.glob(f"{server.caches}/{pattern}") + glob.glob(f"{server.caches}/*/receipts")
            )
        )
        process.kill()
    assert server.run(shell(CHECK)).stdout == digest


def test_the_first_process_of_a_container_obeys_sigterm_while_it_fills(recorded):
    recorded.in_folder("true")
    (lock,) = recorded.caches.glob("*/filling.lock")
    container = ["unshare", "--map-root-user", "--pid", "--fork"]
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = recorded.start("run", recorded.archive, "--", "touch", "ran", prefix=container)
        waiting = f"-> FLOCK .* (\\d+) \\S+:{lock.stat().st_ino} "
        wait_until(lambda: re.search(waiting, Path("/proc/locks").read_text()))
        os.kill(int(re.search(waiting, Path("/proc/locks").read_text())[1]), signal.SIGTERM)
    assert process.wait(60) != 0 and not (recorded.home / "ran").exists()


def test_a_full_disk_is_an_error_and_leaves_nothing_that_is_trusted(server, digest):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "Free some space" in server.run(["touch", "ran"], preexec_fn=limit, status=1).stderr
    assert not (server.home / "ran").exists()
    assert server.run(shell(CHECK)).stdout == digest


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
    for path in recorded.caches.rglob("*"):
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


def test_a_folder_that_is_said_to_be_private_is_used(recorded):
    pod = recorded.home / "pod"
    pod.mkdir()
    pod.chmod(0o2777)
    assert "CUBINET_CACHE_IS_PRIVATE=1" in recorded.in_folder("true", "--cache-dir", pod).stderr
    done = recorded.in_folder("pwd", "--cache-dir", pod, env={"CUBINET_CACHE_IS_PRIVATE": 1})
    assert done.stdout.startswith(str(pod)) and done.stderr == ""


def test_a_file_system_without_locks_is_passed_over(recorded):
    source = recorded.write("no_locks.c", NO_LOCKS)
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", f"{source}.so"], check=True)
    done = recorded.in_folder("cat b", env={"LD_PRELOAD": f"{source}.so"})
    assert done.stdout == "two\n" and "cannot lock" in done.stderr


def test_eviction_covers_caches_and_spares_those_in_use(recorded):
    recorded.in_folder("seq 200000 >large", env={"NVCC_APPEND_FLAGS": "-G"})
    words = "run", recorded.archive, "--", *shell("echo; read line; cat $CACHE/b")
    with recorded.start(*words, stdin=subprocess.PIPE) as busy:
        busy.stdout.readline()
        assert recorded.json("cache")["size"] > 1_000_000
        recorded.json("cache", "--max-size", "0")
        assert len(list(recorded.caches.iterdir())) == 1
        assert busy.communicate("\n")[0] == "two\n"
    assert recorded.json("cache", "--max-size", "0")["size"] == 0
    assert recorded.in_folder("cat b").stdout == "two\n"


def test_new_caches_evict_older_ones_and_nothing_that_cubinet_did_not_make(recorded):
    recorded.in_folder("true", env={"NVCC_APPEND_FLAGS": "-G"})
    (old,) = recorded.caches.iterdir()
    theirs = [recorded.write(recorded.caches / name, "precious") for name in ("calls/a", "b")]
    assert recorded.in_folder("cat b", env={"CUBINET_CACHE_SIZE": "1"}).stdout == "two\n"
    recorded.cubinet("cache", "--max-size", "0")
    assert not old.exists() and all(file.exists() for file in theirs)
