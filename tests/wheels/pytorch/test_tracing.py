"""Tracers, transforms and autograd see every call that they must."""

import pickle

import pytest

torch = pytest.importorskip("torch")

import cubinet.torch as ops  # noqa: E402
from cubinet import deep_gemm  # noqa: E402
from samples import GEMMS, RESULTS, converted, meta, on_cpu, operands  # noqa: E402
from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


TRACERS = {
    # The check would call the function untraced, which refuses CPU tensors.
    "jit": lambda function, *example: torch.jit.trace(function, example, check_trace=False),
    "make_fx": lambda function, *example: make_fx(function)(*example),
    "pre_dispatch": lambda function, *example: make_fx(function, pre_dispatch=True)(*example),
    "symbolic": lambda function, *_: torch.fx.symbolic_trace(function),
    "export": lambda function, *example: torch.export.export(Calling(function), example).module(),
    "compile": lambda function, *_: torch.compile(function, fullgraph=True, backend="aot_eager"),
    "functionalize": lambda function, *_: torch.func.functionalize(function),
}


@pytest.fixture
def cpu_gemm(cpu_kernels):
    def into(a, b, out, *_):
        out.copy_(a @ b.T)

    cpu_kernels("gemm", lambda a, b, bias=None: a @ b.T)
    cpu_kernels("_gemm_into", into)


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_computes_on_new_inputs(cpu_gemm, tracer):
    traced = TRACERS[tracer](lambda a, b: ops.gemm(a, b) + 1, torch.ones(3, 8), torch.ones(5, 8))
    a, b = torch.randn(3, 8), torch.randn(5, 8)
    assert torch.equal(traced(a, b), a @ b.T + 1)


@pytest.mark.parametrize("tracer", ["jit", "make_fx", "pre_dispatch", "export", "compile"])
def test_a_trace_keeps_a_write_to_out(cpu_gemm, tracer):
    def multiply(a, b):
        out = a.new_zeros(3, 5)
        deep_gemm.bf16_gemm_nt(a, b, out)
        return out + 1

    traced = TRACERS[tracer](multiply, torch.ones(3, 8), torch.ones(5, 8))
    a, b = torch.randn(3, 8), torch.randn(5, 8)
    assert torch.equal(traced(a, b), a @ b.T + 1)


@pytest.mark.parametrize("name", RESULTS)
def test_jit_trace_records_every_operator(cpu_kernels, name):
    def zeros(*_):
        results = tuple(torch.zeros(shape, dtype=dtype) for shape, dtype in RESULTS[name])
        return results if len(results) > 1 else results[0]

    cpu_kernels(name, zeros)
    first, *rest = converted(on_cpu, operands(name))
    traced = torch.jit.trace(lambda x: getattr(ops, name)(x, *rest), first, check_trace=False)
    assert f"cubinet::{name}(" in str(traced.graph)


def test_vmap(cpu_gemm):
    a, b = torch.randn(2, 3, 8), torch.randn(5, 8)
    torch.testing.assert_close(torch.vmap(lambda each: ops.gemm(each, b))(a), a @ b.T)


def test_one_compiled_graph_serves_every_operator_and_m():
    def call_all(arguments):
        return [getattr(ops, name)(*each) for name, each in arguments.items()]

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(call_all, fullgraph=True, dynamic=True, backend=counter)
    compiles = []  # PyTorch 2.14 starts a compile again when it meets a float
    for m in 24, 1000:
        assert compiled({name: operands(name, m) for name in RESULTS})[0].shape == (m, 32)
        compiles.append(counter.frame_count)
    assert compiles[0] == compiles[1] and counter.op_count >= len(RESULTS)


@pytest.mark.parametrize("weight", range(3))
def test_backward_is_refused_whichever_input_needs_a_gradient(cpu_gemm, weight):
    arguments = torch.ones(3, 8), torch.ones(5, 8), torch.ones(5)
    arguments[weight].requires_grad_()
    with pytest.raises(RuntimeError, match="no autograd formula"):
        ops.gemm(*arguments).sum().backward()


@pytest.mark.filterwarnings("ignore")
def test_a_direct_call_drops_no_gradient_under_tracers_and_transforms(cpu_gemm):
    """test_bindings.py has the calls that reach the C++ kernels."""

    def loss(weight):
        return torch.ops.cubinet.gemm(weight.new_ones(3, 8), weight).sum() + weight.sum()

    weight = torch.ones(5, 8, requires_grad=True)
    for differentiate in (
        lambda: torch.compile(loss, fullgraph=True, backend="aot_eager")(weight).backward(),
        lambda: torch.func.grad(loss)(weight.detach()),
    ):
        with pytest.raises(RuntimeError, match="no autograd formula"):
            differentiate()
    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jvp(loss, (weight.detach(),), (weight.detach(),))


@pytest.mark.parametrize("name", RESULTS)
def test_every_operator_has_those_guards(name):
    first, *rest = operands(name)
    results = getattr(torch.ops.cubinet, name)(first.requires_grad_(), *rest)
    results = results if isinstance(results, tuple) else [results]
    with pytest.raises(RuntimeError, match="no autograd formula"):
        sum(each.float().sum() for each in results).backward()


def test_packed_experts_of_an_earlier_release_load():
    packed = ops.PackedExperts(torch.ones(2, 4, dtype=torch.uint8), (1, 2))
    vars(packed)["release"] = "0.1.0"  # which that release saved too
    loaded = pickle.loads(pickle.dumps(packed))
    assert loaded._packing == (1, 2) and torch.equal(loaded.data, packed.data)


def test_forward_mode_is_refused(cpu_gemm):
    a, b = torch.ones(3, 8), torch.ones(5, 8)
    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jvp(ops.gemm, (a, b), (a, b))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        ops.quantize_fp8(forward_ad.make_dual(a, a))


@pytest.mark.parametrize("name", GEMMS)
def test_out_may_not_need_a_gradient(name):
    out = meta(*RESULTS[name][0][0]).requires_grad_() * 2
    with pytest.raises(RuntimeError, match="out requires a gradient"):
        getattr(ops, name)(*operands(name), out=out)
    with torch.no_grad():
        assert getattr(ops, name)(*operands(name), out=out) is out


def test_autograd_notices_that_a_saved_tensor_was_overwritten(cpu_gemm):
    weight, saved = torch.ones(5, 8, requires_grad=True), torch.ones(3, 5)
    loss = (saved @ weight).sum()
    ops.gemm(torch.ones(3, 8), weight, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore:Error detected in")
def test_backward_is_refused_through_a_compiled_or_exported_graph(cpu_gemm):
    a, weight = torch.ones(3, 8), torch.ones(5, 8, requires_grad=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        torch.compile(ops.gemm, fullgraph=True, backend="aot_eager")(a, weight).sum().backward()
    for strict in False, True:
        exported = torch.export.export(Calling(ops.gemm), (a, weight), strict=strict)
        result = exported.module()(a, weight)
        assert torch.equal(result, a @ weight.T)
        with pytest.raises(RuntimeError, match="no autograd formula"):
            result.sum().backward()


def test_a_compiled_layer_keeps_its_write_to_out(cpu_kernels):
    def into(out, x, *_):
        out.copy_(2 * x)

    cpu_kernels("_moe_into", into)
    x, *rest = converted(on_cpu, operands("moe"))
    torch.compile(lambda x: ops.moe(x, *rest, out=x), fullgraph=True, backend="aot_eager")(
        x.add_(1)
    )
    assert (x == 2).all()
