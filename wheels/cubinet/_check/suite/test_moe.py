"""Quantisation, and the steps around a MoE layer's GEMMs."""

from typing import Any

import pytest
import torch
from torch import Tensor

from cubinet._check.suite import abi
from cubinet._check.suite.library import FP8, TYPES, Ops, filled
from cubinet._check.suite.problems import NAN, blocks, normal, swiglu, worst_error

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32

wide_types = pytest.mark.parametrize("dtype", [BF16, FP16], ids=["bf16", "fp16"])
caps = pytest.mark.parametrize("cap", [0, 3])


def poisoned(*shape: int, dtype: torch.dtype) -> Tensor:
    size = torch.Size(shape).numel() * dtype.itemsize
    return torch.full((size,), 255, dtype=torch.uint8, device="cuda").view(dtype).view(shape)


def quantized(x: Tensor) -> tuple[Tensor, Tensor]:
    columns = x.shape[1]
    padded = torch.nn.functional.pad(x.float(), (0, -columns % 128)).unflatten(1, (-1, 128))
    largest = padded.abs().amax(2)
    scale = torch.where(largest == 0, 1, (largest.double() / 448).float())
    return (padded / scale[..., None]).flatten(1)[:, :columns].to(FP8), scale


def quantize(ops: Ops, x: Tensor, gated: bool = False) -> tuple[Tensor, Tensor]:
    rows, columns = len(x), x.shape[1] // (1 + gated)
    out, scale = poisoned(rows, columns, dtype=FP8), poisoned(blocks(columns), rows, dtype=FP32).T
    fields = {"x_stride": x.stride(0), "scale_row_stride": 1, "scale_block_stride": rows}
    sizes = {"type": TYPES[x.dtype], "rows": rows, "columns": columns, "swiglu": gated}
    ops.call("quantize_fp8", filled(abi.QuantizeArgs, x=x, out=out, scale=scale, **sizes, **fields))
    return out, scale


@wide_types
@caps
@pytest.mark.parametrize(("rows", "columns"), [(1, 16), (333, 2880), (70, 7168), (4001, 2064)])
def test_quantize(ops: Ops, dtype: torch.dtype, cap: int, rows: int, columns: int) -> None:
    ops.max_sms = cap
    x = normal(rows, columns + 8, dtype=dtype)[:, :columns]
    x[-1, 128:256] = 0
    out, scale = quantize(ops, x)
    expected, expected_scale = quantized(x)
    assert torch.equal(scale, expected_scale)
    assert torch.equal(out.float(), expected.float())


@wide_types
def test_quantize_rounds_as_division_does(ops: Ops, dtype: torch.dtype) -> None:
    """Each significand of a value meets each significand of its block's largest."""
    significands = torch.arange(1024, 2048, device="cuda") / 1024
    x = (-significands / 4).view(1, 16, 64).repeat(1024, 1, 2)
    x[..., 64:] /= -16
    x[..., 0] = significands[:, None]
    x = x.flatten(1).to(dtype)
    assert torch.equal(quantize(ops, x)[0].view(torch.uint8), quantized(x)[0].view(torch.uint8))


def test_quantize_keeps_tiny_and_zero_blocks_finite(ops: Ops) -> None:
    x = torch.zeros(2, 128, device="cuda", dtype=BF16)
    x[1] = 1e-38
    out, scale = quantize(ops, x)
    assert (out[0].float() == 0).all()
    assert torch.allclose(out.double() * scale, x.double(), rtol=0.07, atol=0)


@wide_types
def test_quantize_after_swiglu(ops: Ops, dtype: torch.dtype) -> None:
    x = normal(99, 2 * 400, dtype=dtype)
    out, scale = quantize(ops, x, gated=True)
    expected, expected_scale = quantized(swiglu(x.double()))
    assert torch.allclose(scale, expected_scale, rtol=1e-5, atol=0)
    assert (out.float() != expected.float()).float().mean() < 1e-3
    assert torch.allclose(out.float(), expected.float(), rtol=0.13, atol=2e-3)


def routing(logits: Tensor, top_k: int, **options: Any) -> tuple[Any, Tensor, Tensor]:
    tokens, experts = logits.shape
    ids, weights = poisoned(tokens, top_k, dtype=torch.int32), poisoned(tokens, top_k, dtype=FP32)
    sizes = {"tokens": tokens, "experts": experts, "top_k": top_k, "type": TYPES[logits.dtype]}
    args = filled(abi.RouteArgs, logits=logits, ids=ids, weights=weights, **sizes, **options)
    return args, ids, weights


def best(values: Tensor, count: int) -> Tensor:
    return values.sort(descending=True, stable=True).indices[:, :count]


@caps
@pytest.mark.parametrize("dtype", [FP32, BF16, FP16])
@pytest.mark.parametrize("scoring", [abi.SOFTMAX, abi.SIGMOID])
@pytest.mark.parametrize(("experts", "top_k"), [(1, 1), (8, 2), (60, 4), (384, 8), (4096, 32)])
def test_route(
    ops: Ops, cap: int, dtype: torch.dtype, scoring: int, experts: int, top_k: int
) -> None:
    ops.max_sms = cap
    logits, normalize = normal(301, experts, dtype=dtype, deviation=3), top_k >= 8
    args, ids, weights = routing(logits, top_k, scoring=scoring, normalize=normalize)
    ops.call("moe_route", args)
    scores = logits.double().sigmoid() if scoring == abi.SIGMOID else logits.double().softmax(1)
    assert torch.equal(ids.long(), best(logits, top_k))
    expected = scores.gather(1, ids.long())
    assert worst_error(weights, expected / (expected.sum(1, True) if normalize else 1)) < 1e-5


def test_route_within_the_best_groups(ops: Ops) -> None:
    logits, bias = normal(500, 256, dtype=FP32), normal(256, dtype=FP32) - 1
    options = {"bias": bias, "groups": 8, "top_groups": 4, "normalize": 1, "scale": 2.5}
    args, ids, weights = routing(logits, 8, scoring=abi.SIGMOID, **options)
    ops.call("moe_route", args)
    scores = logits.double().sigmoid()
    biased = (scores + bias).view(500, 8, 32)
    kept = best(biased.topk(2).values.sum(2), 4)
    inside = torch.zeros(500, 8, device="cuda").scatter(1, kept, 1).bool()
    assert torch.equal(ids.long(), best(biased.masked_fill(~inside[..., None], -1e9).flatten(1), 8))
    expected = scores.gather(1, ids.long())
    assert worst_error(weights, 2.5 * expected / expected.sum(1, True)) < 1e-5


@pytest.mark.parametrize("dtype", [FP32, BF16])
def test_route_gives_distinct_experts_for_any_logits(ops: Ops, dtype: torch.dtype) -> None:
    logits = torch.tensor([[NAN], [-torch.inf], [0]], device="cuda", dtype=dtype).repeat(1, 64)
    args, ids, _ = routing(logits, 4)
    ops.call("moe_route", args)
    assert ids.tolist() == [[0, 1, 2, 3]] * 3


def gating(x: Tensor, gate: Tensor, top_k: int, **options: Any) -> tuple[Any, Tensor, Tensor]:
    scratch = poisoned(len(x), len(gate), dtype=BF16)
    operands = {"x": x, "x_stride": x.stride(0), "gate": gate, "hidden": x.shape[1]}
    args, ids, weights = routing(scratch, top_k, scratch=scratch, **operands, **options)
    args.logits, args.held = None, scratch
    return args, ids, weights


def eighths(*shape: int) -> Tensor:
    """Their products add up exactly in any order, and many logits tie."""
    return (torch.randint(-2, 3, shape, device="cuda") / 8).to(BF16)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("scoring", [abi.SOFTMAX, abi.SIGMOID])
@pytest.mark.parametrize(
    ("tokens", "experts", "hidden", "top_k"),
    [
        *[(1, 128, 2048, 8), (9, 8, 128, 8), (61, 72, 2176, 32), (224, 128, 1152, 1)],
        *[(3, 136, 256, 8), (3, 64, 200, 2), (1001, 520, 256, 8)],  # these take two launches
    ],
)
def test_route_through_a_gate(
    ops: Ops, normalize: bool, scoring: int, tokens: int, experts: int, hidden: int, top_k: int
) -> None:
    x, gate = eighths(tokens, hidden + 8)[:, :hidden], eighths(experts, hidden)
    padding = torch.arange(tokens, device="cuda") % 4 == 2
    options = {"scoring": scoring, "normalize": normalize, "scale": 1.5, "padding": padding}
    args, ids, weights = gating(x, gate, top_k, **options)
    ops.call("moe_route", args)
    logits = (x.double() @ gate.double().T).to(BF16).double()
    chosen = best(logits, top_k)
    assert torch.equal(ids.long(), chosen.masked_fill(padding[:, None], -1))
    expected = (logits.sigmoid() if scoring == abi.SIGMOID else logits.softmax(1)).gather(1, chosen)
    expected = 1.5 * expected / (expected.sum(1, True) if normalize else 1)
    assert worst_error(weights, expected * ~padding[:, None]) < 1e-5


def test_a_gate_keeps_a_tokens_nan_to_itself_and_follows_a_bias(ops: Ops) -> None:
    x, gate = eighths(3, 256), eighths(64, 256)
    x[1, 7], x[2] = NAN, 0
    args, ids, weights = gating(x, gate, 4)
    ops.call("moe_route", args)
    first = best((x[:1].double() @ gate.double().T).to(BF16), 4)
    assert ids.tolist() == [*first.tolist(), [0, 1, 2, 3], [0, 1, 2, 3]]
    assert weights.isnan().all(1).tolist() == [False, True, False]
    bias = torch.arange(64.0, device="cuda")
    args, ids, _ = gating(x[:1], gate, 4, bias=bias)
    ops.call("moe_route", args)
    assert ids.tolist() == [[63, 62, 61, 60]]


@caps
@pytest.mark.parametrize("to_fp8", [False, True])
@pytest.mark.parametrize(
    ("tokens", "ids_type"), [(0, torch.int32), (3, torch.int64), (5001, torch.int32)]
)
def test_permute(ops: Ops, cap: int, to_fp8: bool, tokens: int, ids_type: torch.dtype) -> None:
    ops.max_sms = cap
    x, ids = normal(tokens, 272), torch.randint(-1, 42, (tokens, 3), device="cuda", dtype=ids_type)
    rows = poisoned(3 * tokens, 272, dtype=FP8 if to_fp8 else BF16)
    scale = poisoned(3 * tokens + 1, 3, dtype=FP32) if to_fp8 else None
    offsets, positions = poisoned(40, dtype=torch.int32), poisoned(3 * tokens, dtype=torch.int32)
    positions.fill_(-9)
    sizes = {
        "tokens": tokens,
        "hidden": 272,
        "experts": 40,
        "top_k": 3,
        "ids_type": TYPES[ids_type],
    }
    arrays = {"x": x, "ids": ids, "rows": rows, "offsets": offsets, "positions": positions}
    ops.call("moe_permute", filled(abi.PermuteArgs, scale=scale, **sizes, **arrays))

    flat = ids.flatten().long()
    local = (flat >= 0) & (flat < 40)
    order = flat.masked_fill(~local, 40).sort(stable=True).indices[: local.sum()]
    assert torch.equal(offsets.long(), flat[local].bincount(minlength=40).cumsum(0))
    assert positions[order].tolist() == list(range(len(order)))
    assert (positions[~local] == -1).all()
    assert rows[len(order) :].float().isnan().all()
    expected = x[order // 3]
    if scale is not None and tokens:
        expected, expected_scale = quantized(expected)
        assert torch.equal(scale[: len(order)], expected_scale)
    assert torch.equal(rows[: len(order)].float(), expected.float())


@wide_types
@caps
@pytest.mark.parametrize(("top_k", "weights_type"), [(1, FP32), (3, FP32), (11, BF16), (32, FP16)])
def test_combine(
    ops: Ops, dtype: torch.dtype, cap: int, top_k: int, weights_type: torch.dtype
) -> None:
    ops.max_sms = cap
    rows, out = normal(50, 1000, dtype=dtype), poisoned(200, 1000, dtype=dtype)
    positions = torch.randint(-1, 50, (200, top_k), device="cuda", dtype=torch.int32)
    weights = normal(200, top_k, dtype=weights_type).masked_fill(positions < 0, NAN)
    types = {"type": TYPES[dtype], "weights_type": TYPES[weights_type]}
    arrays = {"rows": rows, "positions": positions, "weights": weights, "out": out}
    args = filled(abi.CombineArgs, tokens=200, hidden=1000, top_k=top_k, **types, **arrays)
    ops.call("moe_combine", args)
    expected = (rows.double()[positions] * weights.double().nan_to_num(0)[..., None]).sum(1)
    assert worst_error(out, expected) < (4e-3 if dtype == BF16 else 5e-4)


def test_combine_reads_no_row_past_the_last(ops: Ops) -> None:
    rows, out = normal(5, 64), poisoned(3, 64, dtype=BF16).zero_()
    positions = torch.tensor([[4, -1], [0, 5], [2**31 - 1, 1]], device="cuda", dtype=torch.int32)
    arrays = {"rows": rows, "positions": positions, "weights": torch.ones(3, 2, device="cuda")}
    sizes = {"tokens": 3, "hidden": 64, "top_k": 2, "row_count": 5}
    ops.call("moe_combine", filled(abi.CombineArgs, out=out, **sizes, **arrays))
    assert torch.equal(out[0], rows[4])
    assert out[1:].isnan().all()
