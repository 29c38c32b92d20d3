"""These need PyTorch and a GPU, and the shipped kernels in a wheel or on CUBINET_PATH."""

import pytest


@pytest.fixture(autouse=True)
def seeded_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)
    with torch.no_grad():
        yield
