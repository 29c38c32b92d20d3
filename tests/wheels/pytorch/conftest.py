"""These need PyTorch and transformers, but no GPU."""

import pytest


@pytest.fixture
def cpu_kernels():
    """A function that gives a registered operator a kernel for the CPU, for one test."""
    torch = pytest.importorskip("torch")
    with torch.library._scoped_library("cubinet", "IMPL") as library:
        yield lambda name, kernel: library.impl(name, kernel, "CPU")
