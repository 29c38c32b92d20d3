"""cubinet.replay(), and the wheels that it finds."""

import os
import subprocess
import sys
import zipfile

import pytest

READ = "print(open(os.environ['CACHE'] + '/b').read(), end='')"
WRITE = "open(os.environ['CACHE'] + '/new', 'w').close()"
PLUGIN = """
import importlib.metadata, logging
logging.basicConfig(level="INFO", format="%(name)s %(message)s")
for entry in importlib.metadata.entry_points(group="vllm.general_plugins"):
    entry.load()()
"""


def python(machine, code, status=0, **variables):
    sites = os.pathsep.join([os.environ["PYTHONPATH"], str(machine.home / "site")])
    done = subprocess.run(
        [sys.executable, "-c", f"import os, subprocess, sys, cubinet\n{code}"],
        env=machine.env | {"PYTHONPATH": sites} | variables,
        cwd=machine.archive.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return done


def install(machine):
    words = sys.executable, "-m", "cubinet._packaging.command", machine.archive, "-o", machine.home
    wheel = subprocess.check_output(words, text=True).strip()
    assert wheel.endswith("/r_recording-0-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(machine.home / "site")


def test_it_serves_the_process_and_its_children(recorded):
    child = f"import os, cubinet; cubinet.replay('r.cubinet'); {READ}"
    code = f"""
for _ in range(2):
    cubinet.replay('r.cubinet', strict=True)
{READ}
sys.stdout.flush()
subprocess.run([sys.executable, '-c', {child!r}], check=True)
if os.fork() == 0:
    sys.exit()
os.wait()
assert subprocess.check_output([sys.executable, '-m', 'cubinet', 'cache', '--max-size', '0'])
{READ}
"""
    assert python(recorded, code).stdout == "two\n" * 3


def test_children_get_the_agent_and_no_more_of_this_pythons_path(recorded):
    code = "before = os.environ['PYTHONPATH']; cubinet.replay('r.cubinet')\n"
    python(recorded, code + "assert os.environ['PYTHONPATH'].partition(':')[2] == before")


def test_a_strict_process_may_kill_its_descendants_as_sglang_does(recorded):
    kill = "subprocess.run(['pkill', '-KILL', '-P', str(os.getpid())])"
    python(recorded, f"cubinet.replay('r.cubinet', strict=True); {kill}")


def test_a_miss_is_reported_and_fails_a_strict_process(recorded):
    assert (
        "miss: CACHE file new" in python(recorded, f"cubinet.replay('r.cubinet'); {WRITE}").stderr
    )
    earlier = (
        "import atexit; atexit.register(print, 'done'); log = open('log', 'w'); log.write('x')"
    )
    strict = f"{earlier}; cubinet.replay('r.cubinet', strict=True); {WRITE}"
    assert python(recorded, strict, status=1).stdout == "done\n"
    assert recorded.archive.with_name("log").read_text() == "x"


@pytest.mark.parametrize(
    "code, message",
    [
        ("cubinet.replay('absent')", "there is no recording at"),
        ("cubinet.replay(sys.executable)", "no part of the recording fits"),
        ("cubinet.replay()", "no recording is installed"),
        ("cubinet.replay(name='r')", "no recording named 'r'"),
        ("cubinet.replay('r.cubinet'); cubinet.replay('other')", "Give all in one call"),
        ("cubinet.replay('r.cubinet'); cubinet.replay('r.cubinet', strict=True)", "in one call"),
    ],
)
def test_refusals(recorded, code, message):
    assert message in python(recorded, code, status=1).stderr.split("Error: ")[-1]


def test_variables_from_another_node_do_not_pass_for_filled_caches(recorded):
    theirs = dict(
        line.split("=", 1) for line in recorded.run(["env"], "--strict").stdout.splitlines()
    )
    del theirs["PYTHONPATH"], theirs["LD_PRELOAD"]
    code = f"cubinet.replay('r.cubinet', strict=True); {READ}"
    assert python(recorded, code, **theirs).stdout == "two\n"


def test_an_installed_recording_is_found_by_name(recorded):
    install(recorded)
    assert python(recorded, f"cubinet.replay(name='r'); {READ}").stdout == "two\n"


def test_sglangs_entry_point_replays_or_ends_the_server(recorded):
    install(recorded)
    plugin = PLUGIN.replace("vllm.general_plugins", "sglang.srt.plugins")
    done = python(recorded, plugin + READ)
    assert (done.stdout, done.stderr) == (
        "two\n",
        "cubinet: replaying 2 recorded entries (CACHE 2)\n",
    )
    # SGLang catches Exception.
    guarded = f"try: exec({plugin!r})\nexcept Exception: pass"
    assert "Set it to one of" in python(recorded, guarded, status=1, CUBINET_REPLAY="1").stderr


def test_vllms_entry_point_does_nothing_until_a_recording_is_installed(recorded):
    unchanged = f"before = dict(os.environ)\n{PLUGIN}\nassert os.environ == before"
    assert python(recorded, unchanged).stderr == ""
    install(recorded)
    done = python(recorded, PLUGIN * 2 + READ)
    assert done.stdout == "two\n"
    assert done.stderr == "vllm.cubinet cubinet: replaying 2 recorded entries (CACHE 2)\n"
    python(recorded, unchanged, CUBINET_REPLAY="off")
    python(recorded, PLUGIN + WRITE, status=1, CUBINET_REPLAY="strict")
    assert "Set it to one of" in python(recorded, PLUGIN, status=1, CUBINET_REPLAY="1").stderr
