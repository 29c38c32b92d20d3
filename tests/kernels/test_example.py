"""The C++ example, with nothing on its PATH."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("CUBINET_BUILD_DIR", Path(__file__).parents[2] / "build"))


@pytest.fixture(params=["stand-in", "gpu"])
def driver(request):
    return request.param


def run_example(archive, driver):
    libraries = [os.environ.get("LD_LIBRARY_PATH", "")]
    if driver == "stand-in":
        libraries.insert(0, str(BUILD / "stand-in"))
    result = subprocess.run(
        [BUILD / "bin/gemm_example", BUILD / archive],
        env={"PATH": "", "LD_LIBRARY_PATH": ":".join(filter(None, libraries))},
        capture_output=True,
        text=True,
    )
    absent = ("no NVIDIA driver", "toolkit's stub", "sees no device")
    if driver == "gpu" and any(words in result.stderr for words in absent):
        pytest.skip("needs a GPU")
    return result


@pytest.mark.parametrize(
    ("archive", "kernel"),
    [
        ("kernels.cubinet", "hopper kernel, sm_90a"),
        ("test-archives/compute_80.cubinet", "portable kernel, compute_80"),
    ],
)
def test_both_gemms(archive, kernel, driver):
    result = run_example(archive, driver)
    assert result.stdout.count(kernel) == 2
    # The stand-in computes nothing, and the example must notice.
    verdict, status = ("ok", 0) if driver == "gpu" else ("WRONG", 1)
    assert (result.stdout.count(verdict), result.returncode) == (2, status)


@pytest.mark.parametrize(("archive", "reason"), [("sm_100a", "10.0 only"), ("stale", "stale")])
def test_it_refuses_and_says_why(archive, reason, driver):
    result = run_example(f"test-archives/{archive}.cubinet", driver)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no usable" in result.stderr
    assert reason in result.stderr.replace(f"{archive}.cubinet", "")


@pytest.mark.parametrize("capability", ["10.0", "10.3", "11.0"])
def test_every_blackwell_can_start_on_the_shipped_archive(capability):
    device = "--cc", capability, "--driver", "13.0"
    select = BUILD / "bin/cubinet", "select", BUILD / "kernels.cubinet", *device
    subprocess.run(select, check=True, stdout=subprocess.DEVNULL)
