"""The numeric tests need PyTorch and a GPU; without them, every file reports itself skipped."""

import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[3] / "wheels"))
pytest.register_assert_rewrite("cubinet._check.suite")

BUILD = Path(os.environ.get("CUBINET_BUILD_DIR", Path(__file__).parents[3] / "build"))
# Each archive with its library.
BUILT = {
    "cubin": ("kernels", "cubinet_ops"),
    "ptx": ("test-archives/compute_80", "cubinet_ops"),
    "blackwell-on-hopper": ("test-archives/blackwell-on-hopper", "cubinet_ops_sm90"),
}
# The loader looks here first, so these archives are tested in place of the build's.
GIVEN = [Path(path) for path in os.environ.get("CUBINET_PATH", "").split(":") if path]


@pytest.fixture(autouse=True)
def seeded_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def opened():
    return {}


@pytest.fixture
def command():
    return BUILD / "bin/cubinet"


@pytest.fixture
def open_built():
    """A function from the names of an archive and a library to the operators."""
    import torch
    from cubinet._check.suite.library import Ops

    def open_built(archive, library):
        file = BUILD / f"lib/lib{library}.so.1"
        if library == "cubinet_ops_sm90":
            if torch.cuda.get_device_capability() != (9, 0) or GIVEN:
                pytest.skip("needs a Hopper GPU, and no CUBINET_PATH")
            if not file.exists():
                pytest.skip("needs a build with CUBINET_BLACKWELL and CUBINET_GPU_TESTS")
        return Ops(file, *(GIVEN or [BUILD / f"{archive}.cubinet"]))

    return open_built


@pytest.fixture(params=["cubin"] if GIVEN else BUILT)
def ops(request, opened, open_built):
    name = request.param
    if name not in opened:
        opened[name] = open_built(*BUILT[name])
    opened[name].flags = opened[name].max_sms = 0
    return opened[name]
