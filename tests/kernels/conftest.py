"""The numeric tests need PyTorch and a GPU; without them, every file reports itself skipped."""

import os

import pytest


@pytest.fixture(autouse=True)
def seeded_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def opened():
    return {}


@pytest.fixture(params=os.environ.get("CUBINET_TEST_ARCHIVES", "kernels.cubinet").split(":"))
def archive(request):
    from harness import BUILD

    return BUILD / request.param


@pytest.fixture
def ops(archive, opened):
    from harness import Ops

    if archive not in opened:
        opened[archive] = Ops(archive)
    opened[archive].flags = opened[archive].max_sms = 0
    return opened[archive]
