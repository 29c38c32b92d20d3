import importlib.util
import os
import shutil
from pathlib import Path

import pytest


def installed(package):
    spec = importlib.util.find_spec(package)
    if spec is None:
        pytest.skip(f"{package} is not installed")
    return Path(spec.origin).parent


def test_triton_neither_compiles_nor_tunes(machines):
    best, tuned = machines.record("triton_tuned").splitlines()
    assert tuned == "tuned"
    assert machines.replay("triton_tuned").stdout == f"RESULT\n{best}\n\n"


def test_inductor(machines):
    assert machines.record("inductor") in machines.replay("inductor").stdout


def test_what_the_driver_compiles_from_ptx(machines):
    assert machines.record("driver_ptx", "1") == "0\n"
    machines.replay("driver_ptx", "1")
    assert "miss: driver kernel" in machines.replay("driver_ptx", "2", status=1).stderr


@pytest.mark.parametrize("module", ["vllm.third_party.deep_gemm", "deep_gemm"])
def test_deep_gemm(machines, module, monkeypatch):
    if module == "deep_gemm":
        # Kept apart, because vLLM would prefer it to its own copy.
        site = os.environ.get("DEEP_GEMM_SITE") or installed(module).parent
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    else:
        installed("vllm")
    result = machines.record("deep_gemm_product", module, "128")
    assert result in machines.replay("deep_gemm_product", module, "128").stdout

    miss = "miss: deep_gemm kernel sm90_fp8_gemm_1d2d_impl: it differs from the nearest recorded"
    refused = machines.replay("deep_gemm_product", module, "4096", status=1)
    assert miss in refused.stderr and "there is no compiler" in refused.stderr
    compiled = machines.replay("deep_gemm_product", module, "4096", status=1, compilers=True)
    assert miss in compiled.stderr and "RESULT" in compiled.stdout


def test_tilus(machines):
    installed("tilus")
    assert machines.record("tilus_double") in machines.replay("tilus_double").stdout


def test_humming_installed_at_another_time(machines, monkeypatch):
    package = installed("humming")
    result = machines.record("humming_product")
    site = machines.folder / "site"
    for each in (package, *package.parent.glob("humming*.dist-info")):
        shutil.copytree(each, site / each.name, copy_function=shutil.copy)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    assert result in machines.replay("humming_product").stdout

    with next((site / "humming/include").rglob("*.cuh")).open("a") as header:
        header.write("// patched\n")
    assert "another build of" in machines.replay("humming_product", status=1).stderr
