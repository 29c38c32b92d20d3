"""cubinet.torch hands the operators what the tensors mean. tests/kernels tests the kernels."""

import pytest

torch = pytest.importorskip("torch")

import cubinet.torch as ops  # noqa: E402
from operands import assert_near, dequantized, ints, normal, scaled, swiglu  # noqa: E402


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("m", [1, 100])
def test_gemm_with_bias_and_strided_rows(dtype, m):
    a, b = normal(m, 400, dtype=dtype)[:, :192], normal(72, 256, dtype=dtype)[:, 64:]
    bias, canvas = normal(72, dtype=dtype), torch.zeros(m, 96, dtype=dtype, device="cuda")
    reference = a.float() @ b.float().T + bias
    assert_near(ops.gemm(a, b, bias), reference)
    assert_near(ops.gemm(a, b, bias, out=canvas[:, :72]), reference)
    assert not canvas[:, 72:].any()
    assert ops.gemm(a[:0], b).shape == (0, 72)


@pytest.mark.parametrize("m", [1, 70])
def test_gemm_fp8_with_scales_in_either_order(m):
    ((a, scale), real_a), (b, real_b) = scaled(m, 320), scaled(200, 320, rows_per_scale=128)
    for held in scale, scale.T.contiguous().T:
        assert_near(ops.gemm_fp8(a, held, *b), real_a @ real_b.T)


@pytest.mark.parametrize("of_a", [(), (1,), (70,), (70, 1), (70, 3)], ids=str)
@pytest.mark.parametrize("of_b", [(), (1, 1), (200,), (200, 1), (2, 3)], ids=str)
def test_the_shapes_of_scales_say_what_they_are_for(of_a, of_b):
    (a, _), (b, _) = scaled(70, 320)[0], scaled(200, 320)[0]
    a_scale, b_scale = (torch.rand(shape, device="cuda") + 0.5 for shape in (of_a, of_b))

    def real(values, scale, block):
        if scale.dim() == 2 and scale.shape[1] == 3:
            return dequantized(values, scale, block)
        return values.float() * scale.view(-1, 1)

    reference = real(a, a_scale, 1) @ real(b, b_scale, 128).T
    assert_near(ops.gemm_fp8(a, a_scale, b, b_scale), reference)


@pytest.mark.parametrize("of_b", [(3,), (3, 1, 1), (3, 200), (3, 200, 1)], ids=str)
def test_masked_groups_with_scales_per_row_or_expert(of_b):
    (a, _), (b, _) = scaled(3, 20, 320)[0], scaled(3, 200, 320)[0]
    a_scale = (torch.rand(3, 25, 2, device="cuda") + 0.5)[:, :20, :1]
    b_scale = torch.rand(of_b, device="cuda") + 0.5
    reference = (a.float() * a_scale) @ (b.float() * b_scale.view(3, -1, 1)).mT
    assert_near(ops.grouped_gemm_fp8(a, a_scale, b, b_scale, ints([20] * 3), "masked"), reference)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float8_e8m0fnu])
def test_ue8m0_scales_in_either_order(dtype):
    (a, _), (b, _) = scaled(70, 320)[0], scaled(200, 320)[0]
    of_a, of_b = (torch.randint(120, 130, (3, rows), device="cuda").byte().T for rows in (70, 2))
    real_a = dequantized(a, (of_a.float() - 127).exp2())
    real_b = dequantized(b, (of_b.float() - 127).exp2(), 128)
    for held in (of_a, of_b), (of_a.contiguous(), of_b.contiguous()):
        result = ops.gemm_fp8(a, held[0].view(dtype), b, held[1].view(dtype))
        assert_near(result, real_a @ real_b.T)


@pytest.mark.parametrize("compiled", [False, True])
def test_an_fp32_result_and_adding_to_it(compiled):
    a, b, out = normal(100, 192), normal(72, 192), torch.full((100, 72), torch.nan, device="cuda")

    def twice(a, b, out):
        ops.gemm(a, b, out=out)
        ops.gemm(a, b, out=out, accumulate=True)

    (torch.compile(twice, fullgraph=True, backend="aot_eager") if compiled else twice)(a, b, out)
    assert_near(out, 2 * a.double() @ b.double().T, 1e-5)


def test_offsets_with_swiglu_and_strided_groups():
    a, b, bias = normal(50, 64), normal(3, 160, 64)[:, :96], normal(3, 96)
    owner = torch.tensor([0] * 20 + [2] * 30, device="cuda")
    reference = torch.einsum("mk,mnk->mn", a.float(), b[owner].float()) + bias[owner]
    ends = ints([20, 20, 50])
    assert_near(ops.grouped_gemm(a, b, ends, bias=bias), reference)
    assert_near(ops.grouped_gemm(a, b, ends, bias=bias, swiglu=True), swiglu(reference), 0.02)


def test_dglu_is_the_gradient_of_swiglu():
    (a, real_a), (b, real_b) = scaled(40, 256), scaled(2, 128, 256, rows_per_scale=128)
    saved = normal(40, 256)
    upstream = torch.cat([real_a[:10] @ real_b[0].T, real_a[10:] @ real_b[1].T])
    _, reference = torch.autograd.functional.vjp(swiglu, saved.float(), upstream)
    assert_near(ops.grouped_gemm_fp8(*a, *b, ints([10, 40]), saved=saved), reference)


def test_quantize():
    x = normal(33, 1024)[:, :640]
    assert_near(dequantized(*ops.quantize_fp8(x)), x, 0.04)
    assert_near(dequantized(*ops.quantize_fp8(x, swiglu=True)), swiglu(x.float()), 0.06)


def test_routing():
    logits, bias = torch.randn(9, 32, device="cuda"), torch.randn(32, device="cuda")
    ids, weights = ops.moe_route(logits, 4)
    best = logits.softmax(-1).topk(4)
    assert torch.equal(ids.long(), best.indices)
    assert_near(weights, best.values)

    ids, weights = ops.moe_route(logits, 3, "sigmoid", True, bias, 4, top_groups=1, scale=2.5)
    scores = (logits.sigmoid() + bias).view(9, 4, 8)
    assert (ids // 8 == scores.topk(2).values.sum(-1).argmax(-1, keepdim=True)).all()
    chosen = logits.sigmoid().gather(1, ids.long())
    assert_near(weights, 2.5 * chosen / chosen.sum(-1, keepdim=True))


def layer_reference(x, ids, weights, gate_up, down):
    hidden = swiglu(torch.einsum("th,tcnh->tcn", x.float(), gate_up.float()[ids]))
    return torch.einsum("tcn,tchn,tc->th", hidden, down.float()[ids], weights)


def test_the_layer_whole_and_in_steps():
    x, gate_up, down = normal(37, 128), normal(6, 128, 128), normal(6, 128, 64)
    weights, ids = torch.rand(37, 6, device="cuda").topk(2)
    reference = layer_reference(x, ids, weights, gate_up, down)
    assert_near(ops.moe(x, ids, weights, gate_up, down), reference)

    rows, offsets, positions = ops.moe_permute(x, ids, 6)
    rows = ops.grouped_gemm(ops.grouped_gemm(rows, gate_up, offsets, swiglu=True), down, offsets)
    assert_near(ops.moe_combine(rows, positions, weights), reference)


def test_the_fp8_layer():
    x, (weights, ids) = normal(37, 256), torch.rand(37, 4, device="cuda").topk(2)
    (gate_up, gate_up_scale), real_gate_up = scaled(4, 768, 256, rows_per_scale=128)
    (down, down_scale), real_down = scaled(4, 256, 384, rows_per_scale=128)
    result = ops.moe(x, ids, weights, gate_up, down, gate_up_scale, down_scale)
    assert_near(result, layer_reference(x, ids, weights, real_gate_up, real_down), 0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: ops.gemm(a, a.cpu()), "b is .* on cpu"),
        (lambda a: ops.gemm(a, a[:63]), "multiple of 8"),
        (lambda a: ops.moe(a, ints([[0]] * 64), a[:, :1], a[None], a[None]), "weights must be"),
    ],
)
def test_wrong_operands_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(normal(64, 64))
