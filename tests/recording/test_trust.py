"""A recording holds host code, so with a trusted key none of an untrusted one is unpacked."""

import os
import sys

import pytest
from machine import shell
from test_replay import PLUGIN, READ, WRITE, install, python


@pytest.fixture
def key(recorded):
    recorded.cubinet("keygen", "-o", "ours")
    recorded.cubinet("keygen", "-o", "theirs")
    return recorded.home / "ours.pub"


def sign(machine, name):
    machine.cubinet("sign", machine.archive, "--key", f"{name}.key")


def unpacked_files(machine):
    """Those that hold what was recorded."""
    files = (path for path in machine.caches.rglob("*") if path.is_file())
    return [path for path in files if path.read_bytes() in (b"one\n", b"two\n")]


@pytest.mark.parametrize("by_variable", [False, True])
def test_run_refuses_before_it_unpacks_or_starts_anything(recorded, key, by_variable):
    words, env = ([], {"CUBINET_TRUST": key}) if by_variable else (["--trust", key], {})
    for signer, reason in ("theirs", "is not signed"), ("ours", "is signed by key"):
        done = recorded.run(shell("echo started"), *words, env=env, status=1)
        assert reason in done.stderr and done.stdout == "" and not unpacked_files(recorded)
        sign(recorded, signer)
    done = recorded.in_folder("cat b", *words, env=env)
    assert (done.stdout, done.stderr) == ("two\n", "") and unpacked_files(recorded)


def test_an_untrusted_recording_supplies_nothing_even_if_it_was_unpacked(recorded, recorder, key):
    sign(recorded, "ours")
    first = recorded.home / "first.cubinet"
    recorder.record_folder("echo other >b", output=first)
    reading = "--", *shell("cat $CACHE/b")
    assert recorded.cubinet("run", first, recorded.archive, *reading).stdout == "other\n"
    done = recorded.cubinet("run", first, recorded.archive, "--trust", key, *reading)
    assert done.stdout == "two\n" and f"skipped {first}: it is not signed" in done.stderr
    done = recorded.run(shell("echo ${CACHE-unset}"), "--allow-cold", "--trust", key, archive=first)
    assert done.stdout == "unset\n"


def test_a_base_must_be_trusted_too_and_loses_its_signature(recorded, key):
    words, env = ("echo 3 >c", "--base", recorded.archive), {"CUBINET_TRUST": key}
    assert "is not signed" in recorded.record_folder(*words, env=env, status=1).stderr
    sign(recorded, "ours")
    assert "is dropped" in recorded.record_folder(*words, env=env).stderr


def test_what_an_untrusted_run_left_does_not_reach_a_trusted_one(recorded, key):
    sign(recorded, "ours")
    recorded.in_folder("echo planted >b; echo planted >c")
    assert recorded.in_folder("cat b; ls", "--trust", key).stdout == "two\nb\nsub\n"


def test_the_base_that_was_checked_is_the_one_that_is_kept(recorded, recorder, key):
    sign(recorded, "ours")
    recorded.record_folder("echo unsigned >b", output="other")
    script = f"echo >c; mv ~/other {recorded.archive}"
    recorded.record_folder(
        script, "--base", recorded.archive, output="new", env={"CUBINET_TRUST": key}
    )
    assert recorded.in_folder("cat b", archive="new").stdout == "two\n"


def test_replacing_a_signed_recording_says_so(recorded, key):
    sign(recorded, "ours")
    assert "is dropped" in recorded.record_folder("echo 3 >c").stderr


def test_replay_meets_a_demand_that_the_outer_run_does_not(recorded, key):
    def nested(code, *words, **options):
        command = sys.executable, "-c", f"import cubinet, os; {code}"
        return recorded.run(
            command, *words, env={"PYTHONPATH": os.environ["PYTHONPATH"]}, **options
        )

    trusting = f"cubinet.replay('{recorded.archive}', trust='{key}'); {READ}"
    assert "is not signed" in nested(trusting, status=1).stderr
    nested(f"cubinet.replay('{recorded.archive}', strict=True); {WRITE}", status=1)
    sign(recorded, "ours")
    assert nested(trusting, "--trust", key).stdout == "two\n"


def test_python_and_the_plug_in_check_too(recorded, key):
    replay = f"cubinet.replay('r.cubinet', trust='{key}'); {READ}"
    assert "is not signed" in python(recorded, replay, status=1).stderr
    assert "names no key" in python(recorded, "cubinet.replay('r', trust=[])", status=1).stderr
    install(recorded)
    assert "is not signed" in python(recorded, PLUGIN, status=1, CUBINET_TRUST=str(key)).stderr
    sign(recorded, "ours")
    assert python(recorded, replay).stdout == "two\n"
    install(recorded)
    assert python(recorded, PLUGIN + READ, CUBINET_TRUST=str(key)).stdout == "two\n"
