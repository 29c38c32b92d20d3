"""The names and parameters that programs call, and the results that tracers are promised."""

import inspect

import pytest

torch = pytest.importorskip("torch")

import cubinet.torch as ops  # noqa: E402
from cubinet import deep_gemm  # noqa: E402
from samples import RESULTS, meta, operands  # noqa: E402

GROUPS = "index, layout='offsets', bias=None, expected_rows=0"
OPERATORS = {
    "gemm": "a, b, bias=None, *, out=None",
    "gemm_fp8": "a, a_scale, b, b_scale, bias=None, *, out=None",
    "grouped_gemm": f"a, b, {GROUPS}, swiglu=False, *, out=None",
    "grouped_gemm_fp8": f"a, a_scale, b, b_scale, {GROUPS}, saved=None, *, out=None",
    "linear_fp8": "a, b, b_scale, bias=None",
    "quantize_fp8": "x, swiglu=False",
    "moe_route": "logits, top_k, scoring='softmax', normalize=False, bias=None, groups=0, "
    "top_groups=0, scale=1.0",
    "moe_gate": "x, gate, top_k, scoring='softmax', normalize=False, padding=None",
    "moe_permute": "x, ids, experts",
    "moe_combine": "rows, positions, weights",
    "moe": "x, ids, weights, gate_up, down, gate_up_scale=None, down_scale=None",
}


def declared(parameters):
    """Each parameter's name, kind and default."""
    return described(eval(f"lambda {parameters}: None"))


def described(function):
    parameters = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in parameters]


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_keeps_its_parameters_here_and_in_torch_ops(name):
    now = described(getattr(ops, name))
    for place, (parameter, kind, default) in enumerate(declared(OPERATORS[name])):
        assert (parameter, kind, default) in now
        if kind is inspect.Parameter.KEYWORD_ONLY:
            continue
        registered = getattr(torch.ops.cubinet, name).default._schema.arguments[place]
        assert now[place][0] == registered.name == parameter
        if default is not inspect.Parameter.empty:
            assert registered.has_default_value() and registered.default_value == default


@pytest.mark.parametrize("name", RESULTS)
def test_the_shapes_and_types_of_results(name):
    results = getattr(ops, name)(*operands(name))
    results = results if isinstance(results, tuple) else [results]
    assert [(each.shape, each.dtype) for each in results] == RESULTS[name]


def test_epilogues_and_layouts_change_the_shape():
    assert ops.grouped_gemm(*operands("grouped_gemm"), swiglu=True).shape == (24, 16)
    saved = meta(24, 128)
    assert ops.grouped_gemm_fp8(*operands("grouped_gemm_fp8"), saved=saved).shape == saved.shape
    _, b, index = operands("grouped_gemm")
    assert ops.grouped_gemm(meta(2, 5, 64), b, index, "masked").shape == (2, 5, 32)


def test_deep_gemms_scale_layouts():
    scale = torch.rand(2, 5, 3)
    aligned = deep_gemm.transform_sf_into_required_layout(scale, 5, 384, (1, 128, 128), 2, True)
    assert torch.equal(aligned, scale) and aligned.stride() == (24, 1, 8)
    assert deep_gemm.get_mn_major_tma_aligned_tensor(aligned) is aligned
    assert deep_gemm.transform_sf_into_required_layout(scale, 600, 384, (128, 128), 2) is scale
