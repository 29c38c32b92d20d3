"""What cubinet's operators are documented to compute, in PyTorch, for tests with no GPU."""

import torch
from cubinet._integrations.serving import experts
from cubinet.torch import PackedExperts
from torch.nn import functional

ACTIVATIONS = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda gates: functional.gelu(gates, approximate="tanh"),
    "relu2": lambda gates: gates.relu() ** 2,
    "gpt_oss": lambda gates: gates * torch.sigmoid(1.702 * gates),
    "situ": torch.sigmoid,
}


def nibbles(words, order=range(8)):
    return torch.stack([words >> 4 * place & 15 for place in order], -1).flatten(-2)


def spread(scales, like):
    scales = scales if scales.dim() == like.dim() else scales.reshape(len(scales), -1, 1)
    for dimension in -2, -1:
        scales = scales.repeat_interleave(
            like.shape[dimension] // scales.shape[dimension], dimension
        )
    return scales


def packed(matrices):
    """A row of bytes for each expert, as the real ones have."""
    return PackedExperts(matrices.float().flatten(1).view(torch.uint8), matrices.shape[1:])


def e2m1(values):
    codes = nibbles(values, range(2)).long()
    return torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * (1 - 2 * (codes >> 3))


def pack_mxfp8(values, scales, *, gating):
    return packed(values.float() * spread(2.0 ** (scales.int() - 127), values))


def pack_mxfp4(values, scales, *, gating):
    return pack_mxfp8(e2m1(values), scales, gating=gating)


def pack_nvfp4(values, scales, global_scales, *, gating, checkpoint, rows):
    factors = {"modelopt": global_scales, "compressed-tensors": 1 / global_scales}[checkpoint]
    sizes = e2m1(values)
    return packed(sizes * spread(scales.float(), sizes) * spread(factors, sizes))


def pack_int4(values, scales, zero_points, *, gating, checkpoint, rows):
    order = [0, 4, 1, 5, 2, 6, 3, 7] if checkpoint == "awq" else range(8)
    if checkpoint == "compressed-tensors":
        values, scales = values.mT, scales.mT
        zero_points = None if zero_points is None else zero_points.mT
    values = nibbles(values, order).mT if checkpoint == "awq" else nibbles(values.mT)
    zeros = 8
    if zero_points is not None:
        zeros = spread(nibbles(zero_points, order).mT, values) + (checkpoint == "gptq")
    return packed((values - zeros) * spread(scales.mT.float(), values))


def expanded(matrices, scales):
    if isinstance(matrices, PackedExperts):
        matrices = matrices.data.view(torch.float32).unflatten(1, matrices._packing)
    values = matrices.float()
    return values if scales is None else values * spread(scales, values)


def moe(
    x, ids, weights, gate_up, down, *others, x_scale=None, situ_beta=0, situ_linear_beta=0, out=None
):
    x, dtype = expanded(x, x_scale), x.dtype if x_scale is None else torch.bfloat16
    *scales, up_bias, down_bias, expert_map, activation, gating, limit = others
    gate_up, down = map(expanded, (gate_up, down), scales)
    ids = ids if expert_map is None else expert_map[ids]
    weights, ids = weights * (ids >= 0), ids.long()
    tokens = torch.arange(len(x))[:, None]
    both = (x.float() @ gate_up.mT)[ids, tokens]
    for bias in up_bias, down_bias:
        assert bias is None or bias.dtype == dtype
    both = both if up_bias is None else both + up_bias[ids]
    gates, ups = {
        "stacked": both.chunk(2, -1),
        "interleaved": (both[..., ::2], both[..., 1::2]),
        "none": (both, 1),
    }[gating]
    if limit:
        gates, ups = gates.clamp(max=limit), ups.clamp(-limit, limit)
    if situ_linear_beta:
        ups = situ_linear_beta * torch.tanh(ups / situ_linear_beta)
    if situ_beta:
        ups = ups * situ_beta * torch.tanh(gates / situ_beta)
    hidden = ACTIVATIONS[activation](gates) * (ups + (activation == "gpt_oss"))
    rows = (hidden.flatten(0, 1) @ down.mT).unflatten(1, ids.shape)
    rows = rows[ids, tokens, torch.arange(ids.shape[1])]
    rows = rows if down_bias is None else rows + down_bias[ids]
    result = torch.einsum("tch,tc->th", rows, weights.float()).to(dtype)
    return result if out is None else out.copy_(result)


def gemm_fp8(a, a_scale, b, b_scale, bias=None):
    assert a_scale.dtype == b_scale.dtype == torch.float32 and bias is None
    return (expanded(a, a_scale) @ expanded(b, b_scale).T).bfloat16()


def quantize_fp8(x):
    scales = x.float().unflatten(1, (-1, 128)).abs().amax(2) / 448
    return (x / spread(scales, x)).to(torch.float8_e4m3fn), scales


def linear_fp8(a, b, b_scale, bias=None):
    assert a.dtype == torch.bfloat16
    return gemm_fp8(*quantize_fp8(a), b, b_scale, bias)


def top_k_of(logits, top_k, scoring, normalize, padding):
    scores = logits.float().sigmoid() if scoring == "sigmoid" else logits.float().softmax(1)
    ids = logits.sort(descending=True, stable=True).indices[:, :top_k]
    weights = scores.gather(1, ids)
    weights = weights / weights.sum(1, True) if normalize else weights
    if padding is not None:
        ids[padding], weights[padding] = -1, 0
    return ids.int(), weights


def moe_gate(x, gate, top_k, scoring, normalize, padding):
    return top_k_of((x.float() @ gate.float().T).bfloat16(), top_k, scoring, normalize, padding)


def replace_experts_operators(monkeypatch):
    for operator in moe, pack_int4, pack_mxfp4, pack_mxfp8, pack_nvfp4:
        monkeypatch.setattr(experts, operator.__name__, operator)


def distance(result, exact):
    return float((result.float() - exact).norm() / exact.norm())
