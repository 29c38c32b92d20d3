"""`run --learn` into a folder, its reports, and what `merge` and `filter` make of them."""

import json
import os
import shutil
import sys
import time

import pytest
from machine import Machine, shell, wait_until
from prometheus_client.parser import text_string_to_metric_families
from test_triton import PROGRAM, TUNED


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def learn(machine, store, command, *words, **options):
    return machine.run(command, "--learn", store, *words, archive=store, **options)


def in_cache(script):
    return shell(f"cd $CACHE; {script}")


def gpu(model, capability="9.0"):
    driver = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}
    return driver | {"CUBINET_STAND_IN": f"cc={capability} model={model}"}


def test_real_kernels_are_learned_and_the_next_node_needs_no_compiler(recorder, server, store):
    first = learn(recorder, store, [sys.executable, recorder.write("program.py", PROGRAM)])
    command = sys.executable, server.write("program.py", PROGRAM)
    learned = sorted(store.rglob("*"))
    done = learn(server.without_compilers(), store, command, "--strict", "--misses", "m.json")
    assert (done.stdout, done.stderr) == (first.stdout.replace("compiled", "hit"), "")
    report = json.loads((server.home / "m.json").read_text())
    assert report["jits"] == {"triton": {"supplied": 2, "used": 2, "missed": 0}}
    assert sorted(store.rglob("*")) == learned


def test_a_server_learns_while_it_runs_and_a_later_version_wins(recorder, server, store):
    script = "echo 1 >a; read line; echo 22 >a; read line"
    words = "run", store, "--learn", store, "--folder", "CACHE", "--", *in_cache(script)
    with recorder.start(*words, stdin=-1) as run:
        for count, content in enumerate(["1\n", "22\n"], 1):
            wait_until(lambda count=count: len(list(store.glob("*/*.cubinet"))) == count)
            assert server.in_folder("cat a", archive=store).stdout == content
            run.stdin.write("\n")
            run.stdin.flush()
    assert run.returncode == 0


def test_doctor_checks_a_store_and_trust_says_why_it_is_not_used(recorder, server, store):
    store.mkdir()
    assert "no source holds" in server.cubinet("doctor", store, status=1).stdout
    learn(recorder, store, in_cache("echo 1 >a"), "--folder", "CACHE")
    assert "fits: 1 recorded part" in server.cubinet("doctor", store).stdout
    server.cubinet("keygen", "-o", "ours")
    done = server.in_folder("true", "--trust", "ours.pub", archive=store, status=1)
    assert "Sign it with `cubinet merge --key`" in done.stderr


def test_a_run_learns_its_own_work_and_no_other_commands(recorder, recorded, store):
    recorded.in_folder("echo earlier >c")
    words = "run", recorded.archive, "--learn", store, "--", *in_cache("echo; read line")
    with recorded.start(*words, stdin=-1) as idle:
        idle.stdout.readline()
        recorded.in_folder("[ -e c ] || echo own >c", "--learn", store)
        assert idle.communicate("\n") == ("", "")
    (learned,) = store.glob("*/*")
    assert recorded.extracted(learned) == {"CACHE/c": b"own\n"}


def test_gpus_of_one_capability_share_kernels_but_not_tuning(recorder, server, store, tmp_path):
    def tune(machine, env):
        command = sys.executable, machine.write("tuned.py", TUNED)
        learn(machine, store, command, "--misses", "m.json", env=env)
        report = json.loads((machine.home / "m.json").read_text())
        return {miss["kind"] for miss in report["misses"]}

    assert tune(recorder, gpu("H100")) == {"kernel", "tuning"}
    assert tune(server, gpu("H200")) == {"tuning"}
    recorder.cubinet("merge", store, "-o", recorder.archive)
    gpus = [part["gpu"] for part in recorder.json("ls", recorder.archive)["parts"]]
    assert sorted(gpus) == ["Stand-in H100 0", "Stand-in H200 0", "compute capability 9.0"]
    node = Machine(tmp_path / "node")
    options = ["true"], "--python", sys.executable
    assert node.run(*options, env=gpu("H100")).stderr == ""
    assert "compute capability 10.0" in node.run(*options, env=gpu("B200", "10.0"), status=1).stderr


def test_a_skipped_part_is_named_once_it_matters(recorder, server):
    recorder.record_folder("echo x >a")
    other = shell("echo x >$OTHER/a")
    recorder.record(other, "--folder", "OTHER", "--base", recorder.archive, env=gpu("H100"))
    assert server.in_folder("cat a").stderr == ""
    assert "skipped was recorded with Stand-in H100 0" in server.run(other).stderr


def test_reports_count_what_was_supplied_used_and_missed(recorded):
    reports = "--misses", "m.json", "--metrics", "m.prom"
    for script, used, missed in ("true", 0, 0), ("cat b b", 1, 0), ("cat b sub/a >c", 2, 1):
        recorded.in_folder(script, *reports)
        report = json.loads((recorded.home / "m.json").read_text())
        assert report["jits"] == {"CACHE": {"supplied": 2, "used": used, "missed": missed}}
        digest = recorded.archive.read_bytes()[16:48].hex()
        assert report["recordings"] == [{"name": "r", "digest": digest}]
        families = text_string_to_metric_families((recorded.home / "m.prom").read_text())
        assert {(s.name, *s.labels.values()): s.value for f in families for s in f.samples} == {
            ("cubinet_entries_supplied", "CACHE"): 2,
            ("cubinet_entries_used", "CACHE"): used,
            ("cubinet_entries_missed", "CACHE"): missed,
            ("cubinet_recordings",): 1,
            ("cubinet_skipped",): 0,
        }


def test_filter_keeps_what_any_report_has_used(recorder, server):
    recorder.record_folder("echo 1 >a; echo 2 >b; echo 3 >c")
    for name in "ab":
        server.in_folder(f"cat {name}", "--misses", f"{name}.json")
    words = "filter", server.archive, "-o", "less.cubinet"
    server.cubinet(*words, "--used", "a.json", "--used", "b.json")
    assert server.in_folder("cat *", "--strict", archive="less.cubinet").stdout == "1\n2\n"
    server.write("old.json", '{"misses": []}')
    assert "does not say which" in server.cubinet(*words, "--used", "old.json", status=1).stderr


def test_filter_drops_parts_for_other_packages_and_keeps_those_for_other_gpus(recorder):
    command = shell("echo x >$TRITON_CACHE_DIR/a")
    python = "--python", sys.executable
    recorder.record(command, *python, env=gpu("H100"))
    newest = {"PYTHONPATH": os.environ["CUBINET_NEWEST_SITE"]}
    recorder.record(command, *python, "--base", recorder.archive, env=newest)
    done = recorder.cubinet("filter", recorder.archive, "--fitting", *python, "-o", "less")
    assert "dropped a part of triton" in done.stderr
    assert [part["gpu"] for part in recorder.json("ls", "less")["parts"]] == ["Stand-in H100 0"]


@pytest.mark.parametrize(
    "words, shown",
    [
        ("vllm serve Qwen/Qwen3 --api-key hunter22", "vllm serve Qwen/Qwen3"),
        ("vllm serve --api-key hunter22 --model=Qwen/Qwen3", "vllm serve Qwen/Qwen3"),
        (
            "python3 -m sglang.launch_server --model-path /m hunter22",
            "python3 -m sglang.launch_server /m",
        ),
        ("env A=hunter22 vllm serve https://user:hunter22@host/m", "env vllm serve"),
        ("python3 /app/serve.py hunter22", "python3 serve.py"),
    ],
)
def test_a_recording_shows_its_model_and_date_and_no_other_argument(recorder, words, shown):
    for name in "vllm", "python3":
        recorder.write(f"bin/{name}", "#!/bin/sh\necho x >$CACHE/a").chmod(0o755)
    began = int(time.time())
    path = {"PATH": f"{recorder.home}/bin:/usr/bin"}
    recorder.record(words.split(), "--folder", "CACHE", "--python", sys.executable, env=path)
    recorder.cubinet("merge", recorder.archive, recorder.archive, "-o", "merged")
    (origin,) = recorder.json("ls", "merged")["origins"]
    assert origin["command"] == shown and began <= origin["time"] <= time.time()
    date = time.strftime("%Y-%m-%d %H:%M", time.gmtime(origin["time"]))
    assert f"recorded on {date} UTC: {shown}\n" in recorder.cubinet("ls", "merged").stdout


def test_what_is_deleted_from_the_store_is_no_longer_supplied(recorder, server, store):
    learn(recorder, store, in_cache("echo 1 >a"), "--folder", "CACHE")
    (first,) = store.glob("*/*")
    learn(recorder, store, in_cache("echo 2 >b"))
    assert server.in_folder("ls", "--strict", archive=store).stdout == "a\nb\n"
    first.unlink()
    assert server.in_folder("ls", "--strict", archive=store).stdout == "b\n"


def test_a_copy_that_a_power_cut_has_emptied_is_fetched_again(recorder, server, store):
    learn(recorder, store, in_cache("echo 1 >a"), "--folder", "CACHE")
    server.in_folder("true", archive=store)
    (copy,) = server.caches.rglob("*.cubinet")
    copy.write_bytes(b"")
    assert server.in_folder("cat a", "--strict", archive=store).stdout == "1\n"


def test_what_a_killed_run_has_not_packed_is_learned_by_the_next(recorder, server, store):
    learn(recorder, store, in_cache("echo 1 >a"), "--folder", "CACHE")
    learn(recorder, store, in_cache("echo 2 >b; kill -9 $PPID"), status=-9)
    learn(recorder, store, in_cache("[ -e b ] || echo 2 >b"))
    assert server.in_folder("cat a b", archive=store).stdout == "1\n2\n"


def test_what_was_learned_stays_on_a_node_that_does_not_read_the_store(recorded, store):
    recorded.in_folder("echo own >c", "--learn", store)
    assert recorded.in_folder("cat c", "--learn", store).stdout == "own\n"


def test_two_stores_of_one_relative_name_both_learn(recorded):
    for name in "ab":
        folder = recorded.write(f"{name}/other", "").parent
        recorded.in_folder("[ -e c ] || echo >c", "--learn", "store", cwd=folder)
        assert list(folder.glob("store/*/*.cubinet"))


def test_a_folder_that_is_not_mounted_is_served_from_its_copy(recorder, server, store):
    learn(recorder, store, in_cache("echo 1 >a"), "--folder", "CACHE")
    server.in_folder("true", archive=store)
    shutil.rmtree(store)
    for _ in "absent", "empty":
        done = server.in_folder("cat a", "--strict", archive=store)
        assert done.stdout == "1\n" and "What was fetched before is used" in done.stderr
        store.mkdir(exist_ok=True)


def test_all_users_of_a_folder_may_use_what_one_has_learned(recorder, store):
    store.mkdir()
    store.chmod(0o1777)
    learn(recorder, store, in_cache("echo 1 >a"), "--folder", "CACHE", umask=0o077)
    assert [path.stat().st_mode & 0o7777 for path in sorted(store.rglob("*"))] == [0o1777, 0o644]


def test_what_waits_to_be_sent_is_not_evicted(recorded, store):
    recorded.in_folder(f"rmdir {store}; echo own >c", "--learn", store)
    recorded.in_folder("true", env={"CUBINET_CACHE_SIZE": "1"})
    assert "outbox-" in recorded.cubinet("cache", "--max-size=0").stderr
    recorded.in_folder("true", "--learn", store)
    assert recorded.in_folder("cat c", "--strict", archive=store).stdout == "own\n"
    recorded.cubinet("cache", "--max-size=0")
    assert not any(recorded.caches.iterdir())


def test_allow_cold_keeps_the_recordings_if_a_report_cannot_be_written(recorded):
    done = recorded.in_folder("cat b", "--allow-cold", "--metrics", "/proc/absent/m.prom")
    assert done.stdout == "two\n" and "/proc/absent" in done.stderr


def test_a_store_that_cannot_be_written_stops_nothing(recorded, store):
    script = f"rmdir {store}; touch {store}; echo >c; exit 7"
    assert "cannot learn into" in recorded.in_folder(script, "--learn", store, status=7).stderr
    assert "takes a folder" in recorded.in_folder("true", "--learn", store, status=2).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["--python", shutil.which("false")],
        ["--trust", "absent.pub"],
        ["ftp://host/r.cubinet"],
    ],
)
def test_allow_cold_always_starts_the_command(recorded, words):
    command = shell("echo ran $CACHE")
    done = recorded.run(command, "--allow-cold", *words)
    assert done.stdout == "ran\n" and "starts with no recording" in done.stderr
    assert recorded.run(command, "--allow-cold", "--strict", *words, status=1).stdout == "ran\n"
