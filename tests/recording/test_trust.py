"""A recording holds host code, so with a trusted key none of an untrusted one is unpacked."""

import pytest
from machine import shell
from test_replay import PLUGIN, READ, install, python


@pytest.fixture
def key(recorded):
    recorded.cubinet("keygen", "-o", "ours")
    recorded.cubinet("keygen", "-o", "theirs")
    return recorded.home / "ours.pub"


def sign(machine, name):
    machine.cubinet("sign", machine.archive, "--key", f"{name}.key")


def unpacked_files(machine):
    """Those that hold what was recorded."""
    files = (path for path in machine.unpacked.rglob("*") if path.is_file())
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
