import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest
from machine import python, shell, wait_until

SERVER = """
import os, signal, subprocess, sys, time
cache = os.environ["CACHE"]
def stop(number, frame):
    with open(cache + "/signals", "a") as log:
        log.write(f"{number} ")
signal.signal(signal.SIGINT, stop)
signal.signal(signal.SIGTERM, stop)
worker = "while kill -0 $PPID 2>/dev/null; do sleep 0.05; done; sleep 0.5; echo late >$CACHE/worker"
subprocess.Popen(["sh", "-c", worker], start_new_session=True)
open("ready", "w").close()
while not os.path.exists(cache + "/signals"):
    time.sleep(0.01)
time.sleep(0.3)
"""


def test_files_come_back_with_their_modes_and_this_machines_paths(recorder, server):
    write = """
import os, pickle
cache = os.environ["CACHE"]
pickle.dump({"library": cache + "/lib.so"}, open(cache + "/index", "wb"))
open(cache + "/empty", "w").close()
open(cache + "/naïve 'name'", "w").write("#!/bin/sh\\necho ran")
os.chmod(cache + "/naïve 'name'", 0o755)
"""
    recorder.record(python(write), "--folder", "CACHE")
    assert not any(str(recorder.home).encode() in data for data in recorder.extracted().values())
    read = """
import os, pickle
cache = os.environ["CACHE"]
assert pickle.load(open(cache + "/index", "rb")) == {"library": cache + "/lib.so"}
assert os.path.getsize(cache + "/empty") == 0
os.execv(cache + "/naïve 'name'", ["x"])
"""
    assert server.run(python(read), "--strict").stdout == "ran\n"


def test_the_command_starts_with_empty_caches_and_leaves_the_users_alone(recorder):
    theirs = recorder.write("theirs/old", "x").parent
    done = recorder.record_folder(
        "ls -A; ls -A $TRITON_CACHE_DIR; touch new", env={"CACHE": theirs}
    )
    assert done.stdout == ""
    assert os.listdir(theirs) == ["old"]
    assert list(recorder.extracted()) == ["CACHE/new"]
    assert os.listdir(recorder.caches) == []


@pytest.mark.parametrize(
    "name, value, script",
    [
        ("HF_TOKEN", "hf_canary123", "echo $HF_TOKEN >leak"),
        ("HF_TOKEN", "hf_canary123", "echo >$HF_TOKEN"),
        ("DB_PASSWORD", "canary", "env >leak"),
        ("ENDPOINT", "redis://ci:canary123@host", "echo canary123 >leak"),
        ("PROJECT", "canary-project", "echo \"os.environ['PROJECT'] = '$PROJECT'\" >leak"),
    ],
)
def test_no_variables_value_is_kept(recorder, name, value, script):
    done = recorder.record_folder(
        f"echo x >a; {script}", env={name: value, "CUBINET_DISABLE": None}
    )
    assert list(recorder.extracted()) == ["CACHE/a"]
    assert f"it holds the value of {name}" in done.stderr and "canary" not in done.stderr


def test_weights_in_a_servers_cache_are_not_recorded(recorder):
    script = """
        cd $SGLANG_CACHE_DIR; mkdir paged_experts; echo x >paged_experts/0; echo x >novel
        truncate -s 200M novel_weights $VLLM_CACHE_ROOT/novel_weights
    """
    assert "large enough to hold a model's weights" in recorder.record(shell(script)).stderr
    assert list(recorder.extracted()) == ["sglang/novel"]


def test_record_says_so_if_it_left_everything_out(recorder):
    done = recorder.record_folder("echo $HF_TOKEN >leak", env={"HF_TOKEN": "hf_canary"}, status=1)
    assert "all that the command compiled was left out" in done.stderr


def test_the_order_of_times_is_kept(recorder, server):
    recorder.record_folder("touch -d @5 z; touch -d @70 a same; touch -d @900 m")
    server.in_folder("[ z -ot a ] && [ a -ot m ] && [ ! a -ot same ] && [ ! same -ot a ]")
    server.in_folder("touch -d 2020-01-01 ~/source; [ m -ot ~/source ]")


def test_a_worker_of_a_killed_record_does_not_reach_the_next(recorder):
    worker = "touch ready; until [ -e go ]; do sleep 0.05; done; echo >$CACHE/theirs; touch done"
    server = python(f"import subprocess; subprocess.run(['sh', '-c', {worker!r}])")
    with recorder.start(
        "record", "-o", "first", "--folder", "CACHE", "--", *server, stdout=None, stderr=None
    ) as first:
        wait_until((recorder.home / "ready").exists)
        first.kill()
    recorder.record_folder("echo >ours; cd; touch go; until [ -e done ]; do sleep 0.05; done")
    assert list(recorder.extracted()) == ["CACHE/ours"]


def test_a_closed_stderr_does_not_lose_the_recording(recorder):
    script = "echo x >$CACHE/a; (trap '' INT; touch ready; sleep 2.5) 2>&- & exec sleep 600"
    words = "record", "-o", recorder.archive, "--folder", "CACHE", "--", *shell(script)
    with recorder.start(*words) as process:
        wait_until((recorder.home / "ready").exists)
        process.stderr.close()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert list(recorder.extracted()) == ["CACHE/a"]


def test_a_hang_up_stops_a_server_but_does_not_excuse_its_later_crash(recorder, recorded):
    before = recorder.archive.read_bytes()
    reload = "trap 'touch ~/told' HUP; kill -HUP $PPID; until [ -e ~/told ]; do sleep 0.05; done"
    done = recorder.record_folder(f"echo >new; {reload}; kill -SEGV $$", status=139)
    assert recorder.archive.read_bytes() == before
    assert os.path.exists(done.stderr.split("is still in ")[1].strip() + "/CACHE/new")
    recorder.record_folder("echo >new; kill -HUP $PPID; exec sleep 600")
    assert list(recorder.extracted()) == ["CACHE/new"]


@pytest.mark.parametrize(
    "script, status, message",
    [
        ("echo x >new; exit 3", 3, "the command failed (exit status 3)"),
        ("echo x >new; kill -SEGV $$", 139, "the command failed (Segmentation fault)"),
        ("echo x >new; kill -TERM $$", 143, "the command failed (Terminated)"),
        ("true", 1, "the command compiled nothing"),
    ],
)
def test_a_command_that_fails_or_compiles_nothing_leaves_the_old_recording(
    recorder, recorded, script, status, message
):
    before = recorder.archive.read_bytes()
    assert message in recorder.record_folder(script, status=status).stderr
    assert recorder.archive.read_bytes() == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_server_is_recorded_by_stopping_it(recorder, number):
    words = "record", "-o", recorder.archive, "--folder", "CACHE", "--", *python(SERVER)
    with recorder.start(*words) as process:
        wait_until((recorder.home / "ready").exists)
        process.send_signal(number)
        assert process.wait(60) == 0
    assert recorder.extracted() == {"CACHE/signals": b"%d " % number, "CACHE/worker": b"late\n"}


def test_ctrl_c_on_a_terminal_reaches_the_server_once(recorder):
    master, terminal = pty.openpty()
    words = "record", "-o", recorder.archive, "--folder", "CACHE", "--", *python(SERVER)
    with recorder.start(*words, prefix=["setsid", "--ctty", "--wait"], stdin=terminal) as process:
        wait_until((recorder.home / "ready").exists)
        os.write(master, b"\x03")
        assert process.wait(60) == 0
    assert recorder.extracted()["CACHE/signals"] == b"2 "


def test_links_are_followed_only_within_the_cache(recorder):
    secret = recorder.write("secret", "key")
    done = recorder.record_folder(
        f"echo x >a; ln -s a inside; ln -s {secret} out; ln -s {recorder.home} home; mkfifo pipe"
    )
    assert recorder.extracted() == {"CACHE/a": b"x\n", "CACHE/inside": b"x\n"}
    assert "in that cache: CACHE file home, CACHE file out, CACHE file pipe\n" in done.stderr


def test_a_base_is_used_and_kept(recorder, recorded):
    extended = recorder.home / "more.cubinet"
    script = "cat sub/a; echo three >c; echo changed >b"
    done = recorder.record_folder(script, "--base", recorder.archive, output=extended)
    assert done.stdout == "one\n"
    assert recorded.in_folder("cat sub/a b c", archive=extended).stdout == "one\nchanged\nthree\n"
    assert recorder.json("ls", extended)["name"] == "r"

    before = extended.stat().st_ino
    again = recorder.record(shell("true"), "--base", extended, output=extended)
    assert "compiled nothing that" in again.stderr
    assert extended.stat().st_ino == before


@pytest.mark.parametrize("script", ["rm b; mkdir b; echo 3 >b/c", "rm -r sub; echo 3 >sub"])
def test_a_file_may_become_a_folder_and_a_folder_a_file(recorder, recorded, script):
    listing = "find . -type f | sort"
    left = recorder.record_folder(f"{script}; {listing}", "--base", recorder.archive).stdout
    assert recorded.in_folder(listing, "--strict").stdout == left


def test_commands_that_extend_one_recording_at_once_lose_nothing(recorder, recorded):
    words = "record", "-o", recorder.archive, "--base", recorder.archive, "--"
    commands = [recorder.start(*words, *shell(f"echo >$CACHE/n{n}")) for n in range(16)]
    assert [(each.communicate(), each.returncode)[1] for each in commands] == [0] * 16
    assert len(recorder.extracted()) == 18


def test_equal_caches_give_equal_archives_on_any_machine(recorder, server):
    script = "echo $CACHE >paths; seq 1000 >numbers; touch -d yesterday paths"
    recorder.env["SOURCE_DATE_EPOCH"] = server.env["SOURCE_DATE_EPOCH"] = "1700000000"
    recorder.record_folder(script, "--name", "n", "--version", "2.0")
    first = recorder.archive.read_bytes()
    server.record_folder(script, "--name", "n", "--version", "2.0")
    assert server.archive.read_bytes() == first
    assert server.json("ls", server.archive)["version"] == "2.0"


def test_a_file_larger_than_a_block_is_whole(recorder, server):
    digest = recorder.record_folder("truncate -s 70M f; seq 100 >>f; md5sum f").stdout
    assert server.in_folder("md5sum f").stdout == digest


def test_a_file_past_the_limit_is_refused_and_the_work_is_kept(recorder):
    done = recorder.record_folder("truncate -s 3G huge", status=1)
    assert "the limit for a recorded file is 2.0 GiB" in done.stderr
    recorder.record_folder("true", status=1)
    assert "neither counted nor evicted" in recorder.cubinet("cache", "--max-size=0").stderr
    assert os.path.exists(done.stderr.split("is still in ")[1].strip() + "/CACHE/huge")
    assert not recorder.archive.exists()


@pytest.mark.parametrize(
    "words, status, message",
    [
        ([], 2, "give the command after '--'"),
        (["--folder", "/some/path", "--", "touch", "ran"], 2, "not the name of a variable"),
        (["--folder", "LD_PRELOAD", "--", "touch", "ran"], 2, "does not point at a cache"),
        (["--folder", "triton", "--", "touch", "ran"], 2, "cubinet records anyway"),
        (["--base", "absent", "--", "touch", "ran"], 1, "absent: cannot be read"),
        (["--python", "absent", "--", "touch", "ran"], 2, "not a program"),
        (["--", "absent"], 127, "cannot run absent"),
    ],
)
def test_mistakes_are_found_before_the_command_runs(recorder, words, status, message):
    done = recorder.cubinet("record", "-o", recorder.archive, *words, status=status)
    assert message in done.stderr
    assert not (recorder.home / "ran").exists()


def test_a_folder_is_not_replayed_to_another_version_of_the_package_that_reads_it(recorder):
    def install(name, version, code):
        for old in recorder.home.glob(f"site/{name}-*"):
            shutil.rmtree(old)
        recorder.write(f"site/{name}.py", code)
        recorder.write(f"site/{name}-{version}.dist-info/RECORD", f"{name}.py,,\n")

    def install_jit(version):
        code = f"""import os, pathlib
kernel = pathlib.Path(os.environ["MY_JIT_CACHE"], "kernel")
kernel.exists() or kernel.write_text("{version}")
print(kernel.read_text())"""
        install("my_jit", version, code)

    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", recorder.home / "env"], check=True
    )
    command = recorder.home / "env/bin/python", "-Bc", "import my_jit"
    recorder.env["PYTHONPATH"] = recorder.home / "site"
    install_jit("1.0")
    install("other", "1.0", "import os; os.environ")
    recorder.record(command, "--folder", "MY_JIT_CACHE")
    install("other", "2.0", "import os; os.environ")
    assert recorder.run(command).stderr == ""
    install_jit("2.0")
    assert "recorded with package my_jit 1.0" in recorder.run(command, status=1).stderr
    assert recorder.run(command, "--allow-cold").stdout == "2.0\n"
