"""The operators under opcheck, torch.compile, streams, CUDA graphs and autograd."""

import pytest

torch = pytest.importorskip("torch")

import cubinet.torch as ops  # noqa: E402
from operands import FP8, assert_near, ints, normal, scaled  # noqa: E402
from running import python  # noqa: E402
from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402


def fp8_pair(*groups):
    return *scaled(24, 256)[0], *scaled(*groups, 64, 256, rows_per_scale=128)[0]


def choices():
    weights, ids = torch.rand(24, 4, device="cuda").topk(2)
    return ids, weights


SAMPLES = {
    "gemm": lambda: (normal(24, 64), normal(32, 64), normal(32)),
    "gemm_fp8": fp8_pair,
    "grouped_gemm": lambda: (normal(24, 64), normal(2, 32, 64), ints([9, 24])),
    "grouped_gemm_fp8": lambda: (*fp8_pair(2), ints([9, 24])),
    "linear_fp8": lambda: (normal(3, 256), *fp8_pair()[2:]),
    "quantize_fp8": lambda: (normal(24, 512), True),
    "moe_route": lambda: (normal(24, 16), 2),
    "moe_gate": lambda: (normal(24, 128), normal(16, 128), 2),
    "moe_permute": lambda: (normal(24, 64), choices()[0], 4),
    "moe_combine": lambda: (normal(48, 64), choices()[0].int(), choices()[1]),
    "moe": lambda: (normal(24, 64), *choices(), normal(4, 64, 64), normal(4, 64, 32)),
    "_moe_into": lambda: (normal(24, 64), *SAMPLES["moe"]()),
    "_gemm_into": lambda: (
        *(normal(24, 64), normal(32, 64), normal(24, 32)),
        *(None, None, None, None, "", 0, False, None),
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_opcheck(name, monkeypatch):
    # opcheck looks for changed inputs with allclose, which PyTorch lacks for FP8.
    allclose = torch.allclose
    monkeypatch.setattr(
        torch, "allclose", lambda a, b, **how: allclose(a.double(), b.double(), **how)
    )
    results = torch.library.opcheck(getattr(torch.ops.cubinet, name), SAMPLES[name]())
    assert set(results.values()) == {"SUCCESS"}


class Block:
    """Every operator, one feeding the next."""

    def __init__(self):
        self.router, self.square = normal(8, 128), normal(128, 128) / 11
        self.experts = normal(8, 256, 128) / 11, normal(8, 128, 128) / 11
        self.dense = normal(128, 128, dtype=FP8), torch.full((1, 1), 0.1, device="cuda")
        self.grouped = normal(8, 128, 128, dtype=FP8), torch.full((8, 1, 1), 0.1, device="cuda")

    def forward(self, x):
        ids, weights = ops.moe_route(ops.gemm(x, self.router), 2, normalize=True)
        x = ops.gemm_fp8(*ops.quantize_fp8(ops.moe(x, ids, weights, *self.experts)), *self.dense)
        rows, offsets, positions = ops.moe_permute(x, ids, 8)
        rows = ops.grouped_gemm(rows, self.experts[0], offsets, swiglu=True)
        rows = ops.grouped_gemm_fp8(*ops.quantize_fp8(rows), *self.grouped, offsets)
        x = ops.moe_combine(rows, positions, weights)
        return ops.gemm(x, self.square, out=torch.empty_like(x))


def test_one_compiled_graph_serves_every_m():
    block, counter = Block(), CompileCounterWithBackend("inductor")
    compiled = torch.compile(block.forward, fullgraph=True, backend=counter)
    for m in 7, 130, 1000:
        x = normal(m, 128)
        torch._dynamo.mark_dynamic(x, 0)
        assert torch.equal(compiled(x), block.forward(x))
    assert counter.frame_count == 1


def test_a_jit_trace_follows_its_input():
    block = Block()
    traced, x = torch.jit.trace(lambda x: block.forward(x), normal(50, 128)), normal(50, 128)
    for _ in range(3):  # TorchScript optimises after its first runs
        assert torch.equal(traced(x), block.forward(x))


def test_a_captured_graph_follows_its_input():
    block, x, graph = Block(), normal(50, 128), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = block.forward(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert result.isfinite().all() and torch.equal(result, block.forward(x))


def test_work_is_queued_on_the_current_stream():
    a, late, b = torch.zeros_like(normal(64, 64)), normal(64, 64), normal(64, 64)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        result = ops.gemm(a.copy_(late), b)
    torch.cuda.synchronize()
    assert_near(result, late.float() @ b.float().T)


def test_a_gradient_is_refused_rather_than_dropped():
    with torch.enable_grad(), pytest.raises(RuntimeError, match="no autograd formula"):
        ops.gemm(normal(8, 8), normal(8, 8).requires_grad_()).sum().backward()


def test_autograd_notices_that_out_was_saved():
    saved = normal(8, 8)
    with torch.enable_grad():
        loss = (saved * normal(8, 8).requires_grad_()).sum()
        ops.gemm(normal(8, 8), normal(8, 8), out=saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_importing_initialises_no_cuda_and_writes_nothing(tmp_path):
    code = "import cubinet.deep_gemm, ctypes; print(ctypes.CDLL('libcuda.so.1').cuCtxSynchronize())"
    not_initialised = "3\n"
    assert python(code, HOME=tmp_path, TMPDIR=tmp_path).stdout == not_initialised
    assert not list(tmp_path.iterdir())
