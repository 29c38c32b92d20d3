import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from machine import python, shell, wait_until


def gpu(number):
    """The stand-in driver, whose GPUs are named by their numbers."""
    return {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"], "CUDA_VISIBLE_DEVICES": number}


def test_streams_arguments_and_status_are_the_commands(recorded):
    command = *shell('cat; echo "$@" >&2; exit 7'), "sh", "--strict", "--", "-h", ""
    done = recorded.run(command, input="given", status=7)
    assert (done.stdout, done.stderr) == ("given", "--strict -- -h \n")


def test_it_dies_of_the_commands_signal(recorded):
    recorded.run(shell("kill -USR1 $$"), status=-signal.SIGUSR1)


def test_the_command_ignores_and_blocks_what_it_would_alone(recorded):
    command = ["grep", "^Sig[IB]", "/proc/self/status"]
    for prefix in ([], ["nohup"]):
        alone = subprocess.check_output([*prefix, *command], text=True)
        assert recorded.run(command, prefix=prefix).stdout == alone


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR2"])
def test_signals_reach_the_command(recorded, name):
    script = f"trap 'exit 9' {name}; touch ready; while :; do sleep 0.05; done"
    with recorded.start("run", recorded.archive, "--", *shell(script)) as process:
        wait_until((recorded.home / "ready").exists)
        process.send_signal(getattr(signal, "SIG" + name))
        assert process.wait(60) == 9


def test_killing_it_kills_the_command(recorded):
    with recorded.start(
        "run", recorded.archive, "--", *shell("echo $$; exec sleep 600")
    ) as process:
        status = Path(f"/proc/{process.stdout.readline().strip()}/cmdline")
        process.kill()
    wait_until(lambda: not status.exists() or status.read_text() == "")


def test_misses_are_reported_and_fail_a_strict_run(recorded):
    script = "echo new >c; echo changed >b; touch sub/a"
    done = recorded.in_folder(script, "--misses", "misses.json")
    assert "miss: CACHE file c: none of that name was recorded" in done.stderr
    misses = json.loads((recorded.home / "misses.json").read_text())["misses"]
    assert [(miss["jit"], miss["kernel"]) for miss in misses] == [("CACHE", "b"), ("CACHE", "c")]
    assert "strict run has failed" in recorded.in_folder(script, "--strict", status=1).stderr
    recorded.in_folder(script + "; exit 5", "--strict", status=5)


def test_a_servers_miss_is_reported_while_it_runs_and_counts_when_it_is_stopped(recorded):
    script = "echo new >$CACHE/c; exec sleep 600"
    with recorded.start("run", recorded.archive, "--strict", "--", *shell(script)) as process:
        assert "miss: CACHE file c" in process.stderr.readline()
        process.terminate()
        assert process.wait(60) == 1


def test_what_a_run_compiles_stays_for_later_ones_but_not_for_strict_ones(recorded):
    script = "[ -e c ] || { echo new >c; echo more >>b; }; cat b c"
    assert "miss: CACHE file c" in recorded.in_folder(script).stderr
    again = recorded.in_folder(script)
    assert (again.stdout, again.stderr) == ("two\nmore\nnew\n", "")
    assert "miss: CACHE file c" in recorded.in_folder(script, "--strict", status=1).stderr
    assert len(list(recorded.caches.iterdir())) == 1


def test_a_new_recording_replaces_entries_and_keeps_what_was_compiled(recorder, recorded):
    recorded.in_folder("echo new >c")
    recorder.record_folder("echo three >b")
    done = recorded.in_folder("cat b c")
    assert (done.stdout, done.stderr) == ("three\nnew\n", "")


def test_other_dependencies_get_other_caches(recorded):
    recorded.in_folder("echo new >c")
    for env in {"NVCC_APPEND_FLAGS": "-G"}, {"ATEN_CPU_CAPABILITY": "default"}, gpu("0"):
        assert recorded.in_folder("ls", env=env).stdout == "b\nsub\n"


def test_recorded_files_that_a_run_removed_come_back(recorded):
    # Without these capabilities, root is held to a folder's mode too.
    plain = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    for damage in "rm -r sub; ln -s $HOME sub", "rm b; mkdir -p b/c", ": >b", "chmod 0 sub":
        recorded.in_folder(damage, prefix=plain)
        assert recorded.in_folder("cat sub/a b", prefix=plain).stdout == "one\ntwo\n"
    assert not (recorded.home / "a").exists()


@pytest.mark.parametrize("command", ["mv sub/a b", "cp -p sub/a b", "cp b x.tmp; mv x.tmp b"])
def test_a_file_that_is_written_again_is_a_miss(recorded, command):
    done = recorded.in_folder(f"sleep 0.02; {command}", "--strict", status=1)
    assert "miss: CACHE file b: it was recorded, but has been written again" in done.stderr


def test_a_compile_outside_the_caches_is_named_and_is_a_miss(recorder, server):
    for machine in recorder, server:
        machine.write("k.c", "int f(void) { return 1; }")
    command = shell("[ -e $CACHE/a ] || echo 1 >$CACHE/a; gcc --version; gcc -c k.c -o own.o")
    warning = recorder.record(command, "--folder", "CACHE").stderr
    assert f"not recorded, because its result is in {recorder.home}/own.o" in warning
    assert [miss["kernel"] for miss in server.misses(command)[1]] == ["gcc k.c"]
    advice = server.run(command, "--strict", status=1).stderr
    assert "build ahead of time" in advice and "--base" not in advice


def test_a_compile_that_leaves_its_cache_as_it_was_is_a_miss(recorder, server):
    for machine in recorder, server:
        machine.write("k.c", "int f(void) { return 1; }")
    command = shell("gcc -c k.c -o $CACHE/k.tmp; [ -e $CACHE/k ] || mv $CACHE/k.tmp $CACHE/k")
    assert "warning" not in recorder.record(command, "--folder", "CACHE").stderr
    assert "left nothing new" in server.misses(command)[1][0]["reason"]


def test_code_for_this_very_cpu_fits_no_other(recorder, server):
    recorder.write("k.c", "int f(void) { return 1; }")
    recorder.record_folder("gcc -march=native -c ~/k.c")
    server.in_folder("test -e k.o")
    other = {"ATEN_CPU_CAPABILITY": "default"}
    assert "recorded with CPU features" in server.run(["true"], env=other, status=1).stderr


def test_a_missing_compiler_still_answers_what_it_was_asked(recorder, server):
    command = shell("gcc -dumpfullversion -dumpversion; [ -e $CACHE/a ] || echo >$CACHE/a")
    version = recorder.record(command, "--folder", "CACHE").stdout
    assert server.without_compilers().run(command, "--strict").stdout == version
    assert "there is no gcc" in server.run(shell("gcc -c k.c"), status=1).stderr


def test_a_missing_compiler_answers_python_at_its_full_path_too(recorder, server):
    compiler = recorder.home / "g++"
    compiler.symlink_to(shutil.which("g++"))
    command = python(f"""
import os, subprocess
print(subprocess.check_output([{str(compiler)!r}, "-v"], stderr=subprocess.STDOUT))
open(os.environ["CACHE"] + "/a", "a").close()""")
    version = recorder.record(command, "--folder", "CACHE").stdout
    compiler.unlink()
    assert server.without_compilers().run(command, "--strict").stdout == version


def test_the_users_sitecustomize_and_preloads_still_work(recorded):
    own = recorded.write("own/sitecustomize.py", "MARK = 'mine'").parent
    code = (
        "import sitecustomize; print(sitecustomize.MARK, 'libz.' in open('/proc/self/maps').read())"
    )
    env = {"PYTHONPATH": own, "LD_PRELOAD": "libz.so.1"}
    assert recorded.run(python(code), "--strict", env=env).stdout == "mine True\n"


def test_a_hook_that_does_not_fit_a_release_stays_off_and_says_so(recorded):
    recorded.write("site/vllm/__init__.py", "")
    site = recorded.write("site/vllm/envs.py", "ANSWER = 42").parents[1]
    done = recorded.run(python("import vllm.envs as e; print(e.ANSWER)"), env={"PYTHONPATH": site})
    assert done.stdout == "42\n" and "vllm.envs is not what cubinet expects" in done.stderr


def test_the_status_survives_a_report_that_fails(recorded):
    (recorded.home / "out").mkdir()
    script = "echo >c; cd; rm -r out; touch out; exit 42"
    recorded.in_folder(script, "--misses", "out/m.json", status=42)
    with recorded.start("run", recorded.archive, "--", *shell("sleep 0.3; echo >$CACHE/d")) as run:
        run.stderr.close()
        assert run.wait(60) == 0


def test_a_strict_run_waits_for_workers(recorded):
    recorded.in_folder("(sleep 0.5; echo >late) >&- 2>&- &", "--strict", status=1)


def test_a_missing_archive_is_an_error_unless_a_cold_start_is_allowed(recorded):
    assert "no recording at typo" in recorded.in_folder("true", "typo", status=1).stderr
    assert recorded.in_folder("cat b", "typo", "--allow-cold").stdout == "two\n"


def test_a_strict_run_does_not_see_the_work_of_one_beside_it(recorded):
    script = "echo ready; read line; ls $CACHE"
    words = "run", recorded.archive, "--strict", "--", *shell(script)
    with recorded.start(*words, stdin=subprocess.PIPE) as idle:
        idle.stdout.readline()
        recorded.in_folder("echo new >c")
        assert idle.communicate("\n") == ("b\nsub\n", "")
        assert idle.returncode == 0


def test_a_part_for_another_gpu_is_skipped_and_nothing_left_is_a_refusal(recorder, server):
    recorder.record_folder("echo x >a", env=gpu("0"))
    assert server.in_folder("cat a", env=gpu("0")).stdout == "x\n"
    reason = "recorded with Stand-in GPU 0, but this machine has no GPU"
    refused = server.run(shell("touch ran"), env=gpu(""), status=1)
    assert reason in refused.stderr and "--allow-cold" in refused.stderr
    assert not (server.home / "ran").exists()
    cold = server.in_folder("ls; echo y >a", "--allow-cold", env=gpu(""))
    assert cold.stdout == ""
    assert reason in cold.stderr and "no part for this JIT is in use" in cold.stderr


@pytest.mark.parametrize("damage", ["short", "flipped", "text"])
def test_a_bad_archive_is_skipped_with_its_reason(recorded, damage):
    data = recorded.archive.read_bytes()
    bad = recorded.home / "bad.cubinet"
    contents = {"short": data[:-5], "flipped": data[:-1] + bytes([data[-1] ^ 1]), "text": b"hello"}
    bad.write_bytes(contents[damage])
    assert f"skipped {bad}: " in recorded.in_folder("true", archive=bad, status=1).stderr
    done = recorded.in_folder("cat b", recorded.archive, archive=bad)
    assert done.stdout == "two\n" and f"skipped {bad}: " in done.stderr


def test_the_first_of_several_archives_wins(recorder, recorded):
    other = recorder.home / "other.cubinet"
    recorder.record_folder("echo other >b; echo three >c", output=other)
    assert recorded.in_folder("cat sub/a b c", other).stdout == "one\ntwo\nthree\n"
