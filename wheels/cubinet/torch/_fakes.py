"""The shapes and types of the operators' results, for tracers and the meta device."""

from typing import Any

import torch
from torch import Tensor
from torch.library import register_fake

from cubinet.torch._dispatch import operators

FP8 = torch.float8_e4m3fn
_SCALE_BLOCK = 128
_PACKING_PLACE = 9  # among the arguments of `moe` that follow gate_up
_CUBINET_FP16 = 2  # as a packing names its rows' type


def blocks(extent: int) -> int:
    """How many scales cover this many rows or columns of FP8."""
    return (extent + _SCALE_BLOCK - 1) // _SCALE_BLOCK


def new_product(a: Tensor, b: Tensor, swiglu: bool = False, saved: Tensor | None = None) -> Tensor:
    n = b.shape[-2]
    width = n // 2 if swiglu else n if saved is None else 2 * n
    return a.new_empty((*a.shape[:-1], width), dtype=torch.bfloat16 if a.dtype == FP8 else a.dtype)


def _matrix(name: str, tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() != 2:
        raise ValueError(f"{name} has shape {list(tensor.shape)}; it must have 2 dimensions")
    return tensor.shape[0], tensor.shape[1]


def _gemm(a: Tensor, b: Tensor, *_: object) -> Tensor:
    return new_product(a, b)


def _gemm_fp8(a: Tensor, a_scale: Tensor, b: Tensor, *_: object) -> Tensor:
    return new_product(a, b)


def _grouped_gemm(
    a: Tensor,
    b: Tensor,
    index: Tensor,
    layout: str = "offsets",
    bias: Tensor | None = None,
    expected_rows: int = 0,
    swiglu: bool = False,
) -> Tensor:
    return new_product(a, b, swiglu)


def _grouped_gemm_fp8(
    a: Tensor,
    a_scale: Tensor,
    b: Tensor,
    b_scale: Tensor,
    index: Tensor,
    layout: str = "offsets",
    bias: Tensor | None = None,
    expected_rows: int = 0,
    saved: Tensor | None = None,
) -> Tensor:
    return new_product(a, b, False, saved)


def _quantize_fp8(x: Tensor, swiglu: bool = False) -> tuple[Tensor, Tensor]:
    rows, width = _matrix("x", x)
    columns = width // 2 if swiglu else width
    scales = x.new_empty((blocks(columns), rows), dtype=torch.float32).t()
    return x.new_empty((rows, columns), dtype=FP8), scales


def _moe_route(logits: Tensor, top_k: int, *_: object) -> tuple[Tensor, Tensor]:
    shape = _matrix("logits", logits)[0], top_k
    return logits.new_empty(shape, dtype=torch.int32), logits.new_empty(shape, dtype=torch.float32)


def _moe_gate(x: Tensor, gate: Tensor, top_k: int, *_: object) -> tuple[Tensor, Tensor]:
    shape = _matrix("x", x)[0], top_k
    return x.new_empty(shape, dtype=torch.int32), x.new_empty(shape, dtype=torch.float32)


def _moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    (tokens, hidden), (_, top_k) = _matrix("x", x), _matrix("ids", ids)
    return (
        x.new_empty((tokens * top_k, hidden)),
        x.new_empty((experts,), dtype=torch.int32),
        x.new_empty((tokens, top_k), dtype=torch.int32),
    )


def _moe_combine(rows: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
    return rows.new_empty((_matrix("positions", positions)[0], _matrix("rows", rows)[1]))


def _moe(x: Tensor, ids: Tensor, weights: Tensor, gate_up: Tensor, *rest: Any) -> Tensor:
    if x.dtype != FP8:
        return x.new_empty(x.shape)
    packing = rest[_PACKING_PLACE] if len(rest) > _PACKING_PLACE else None
    is_fp16 = packing[1] == _CUBINET_FP16 if packing else gate_up.dtype == torch.float16
    return x.new_empty(x.shape, dtype=torch.float16 if is_fp16 else torch.bfloat16)


def _nothing(*_: object) -> None:
    return None


register_fake(operators.gemm.default, _gemm)
register_fake(operators.gemm_fp8.default, _gemm_fp8)
register_fake(operators.linear_fp8.default, _gemm)
register_fake(operators.grouped_gemm.default, _grouped_gemm)
register_fake(operators.grouped_gemm_fp8.default, _grouped_gemm_fp8)
register_fake(operators.quantize_fp8.default, _quantize_fp8)
register_fake(operators.moe_route.default, _moe_route)
register_fake(operators.moe_gate.default, _moe_gate)
register_fake(operators.moe_permute.default, _moe_permute)
register_fake(operators.moe_combine.default, _moe_combine)
register_fake(operators.moe.default, _moe)
register_fake(operators._gemm_into.default, _nothing)
register_fake(operators._moe_into.default, _nothing)
