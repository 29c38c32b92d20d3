"""Anyone's kernels, on each framework's tensors."""

import cubinet
import pytest
from running import EXAMPLE, install, pack, python


@pytest.fixture
def kernel(saxpy):
    return cubinet.KernelSet(saxpy).find("saxpy", {"items": 1})


def test_the_example_runs_from_its_wheel(saxpy, tmp_path):
    site = install(tmp_path / "site", *pack(saxpy, tmp_path))
    assert "is right" in python((EXAMPLE / "saxpy.py").read_text(), site).stdout


def test_pytorch_on_its_current_stream(kernel):
    torch = pytest.importorskip("torch")
    x, y = torch.nn.Parameter(torch.zeros(300, device="cuda")), torch.ones(300, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        kernel.launch(2, 256, 2.0, x.fill_(3), y[10:], 290)
        assert y.tolist() == [1] * 10 + [7] * 290


def test_cupy_through_dlpack(kernel):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.array([3] * 300, "f"), cupy.array([1] * 300, "f")
        kernel.launch(2, 256, cupy.float32(2), x, y[10:], 290)
        kernel.launch(2, 256, 1.0, x, y, 300, stream=stream)
        assert y.tolist() == [4] * 10 + [10] * 290
    with pytest.raises(ValueError, match="not contiguous"):
        kernel.launch(1, 256, 2.0, x[::2], y, 150)
