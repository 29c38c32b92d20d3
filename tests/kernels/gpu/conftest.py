"""The numeric tests need PyTorch and a GPU; without them, every file reports itself skipped."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[3] / "wheels"))


@pytest.fixture(autouse=True)
def seeded_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def opened():
    return {}


@pytest.fixture(params=["kernels", "test-archives/compute_80"], ids=["cubin", "ptx"])
def archive(request):
    from harness import BUILD

    return BUILD / f"{request.param}.cubinet"


@pytest.fixture
def ops(archive, opened):
    from harness import Ops

    if archive not in opened:
        opened[archive] = Ops(archive)
    opened[archive].flags = opened[archive].max_sms = 0
    return opened[archive]
