"""Signatures, from Python."""

import os
import shutil

import cubinet
import pytest
from running import build_altered, install, pack, python, run

NVCC = os.environ.get("CUBINET_NVCC", "nvcc")


@pytest.fixture
def key(tmp_path):
    """The path of a secret key. Its public key lies beside it."""
    run("cubinet", "keygen", "-o", tmp_path / "ours")
    return tmp_path / "ours.key"


def test_a_set_uses_only_what_its_keys_signed(saxpy, stand_in, key, tmp_path, caplog):
    public, signed = key.with_suffix(".pub"), tmp_path / "signed.cubinet"
    run("cubinet", "keygen", "-o", tmp_path / "next")
    run("cubinet", "sign", saxpy, "--key", key, "-o", signed)
    with pytest.raises(cubinet.Error, match="is not signed"):
        cubinet.KernelSet(saxpy, trust=public).find("saxpy", {"items": 1})
    kernels = cubinet.KernelSet(saxpy, signed, trust=[tmp_path / "next.pub", public])
    assert kernels.find("saxpy", {"items": 1}).archive == str(signed)
    assert f"skipped {saxpy}: is not signed" in caplog.text
    for bad, message in ([], "names no key"), (key, "secret key"), (saxpy, "not a public key"):
        with pytest.raises(ValueError, match=message):
            cubinet.KernelSet(signed, trust=bad)


def test_what_a_miss_compiles_needs_the_signature_too(saxpy, stand_in, key, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_in))
    monkeypatch.setenv("CUBINET_STAND_IN", "cc=9.0")

    def find(*options):
        options = "--nvcc", NVCC, "--cache-dir", tmp_path / "cache", *options
        manifest, public = saxpy.with_name("manifest.json"), key.with_suffix(".pub")
        kernels = cubinet.KernelSet(manifest=manifest, build_options=options, trust=public)
        return kernels.find("saxpy", {"items": 8})

    with pytest.raises(cubinet.Error, match="is not signed.*--key"):
        find()
    assert find("--key", key).constant("tile") == 2048


def test_the_operators_obey_the_variable(stand_in, key, tmp_path):
    archive = build_altered(tmp_path, name="cubinet", kernel={"name": "moe_sort"})
    code = "from cubinet._loader import operators; operators.preload(0)"
    env = {"CUBINET_PATH": archive, "CUBINET_TRUST": key.with_suffix(".pub")}
    assert "is not signed" in python(code, status=1, LD_LIBRARY_PATH=stand_in, **env).stderr
    run("cubinet", "sign", archive, "--key", key)
    # Past the signature, it meets the operators' own lock.
    error = python(code, status=1, LD_LIBRARY_PATH=stand_in, **env).stderr
    assert "stale: built from other sources" in error and "signed" not in error


def test_split_wheels_are_signed_or_say_that_they_are_not(saxpy, stand_in, key, tmp_path):
    signed = shutil.copy(saxpy, tmp_path / "signed.cubinet")
    run("cubinet", "sign", signed, "--key", key)
    words = "cubinet-wheel", signed, "-o", tmp_path, "--split"
    assert "signature" in run(*words).stderr
    secret = key.read_text().strip()
    assert secret[-32:] not in run(*words, secret, status=1).stderr
    done = run(*words, "--key-env", "SECRET", SECRET=secret)
    assert done.stderr == ""
    wheels = pack(saxpy, tmp_path / "by-file", "--split", "--key", key)
    assert [each.read_bytes() for each in wheels] == [
        (tmp_path / each.name).read_bytes() for each in wheels
    ]
    code = f"""import cubinet
kernels = cubinet.KernelSet(name="saxpy", trust="{key.with_suffix(".pub")}")
print(*(kernels.find("saxpy", {{"items": 1}}, device=device).target for device in (0, 1)))"""
    found = python(code, install(tmp_path / "site", *wheels), LD_LIBRARY_PATH=stand_in)
    assert found.stdout.split() == ["sm_90a", "compute_80"]
