"""Repacks quantised experts from a checkpoint's layout into the one that the kernels read."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from cubinet.torch._dispatch import call, operators
from cubinet.torch._fakes import FP8

Gating = Literal["stacked", "interleaved", "none"]
Checkpoint = Literal["compressed-tensors", "gptq", "gptq_v2", "awq"]
Nvfp4Checkpoint = Literal["modelopt", "compressed-tensors"]


@dataclasses.dataclass(frozen=True)
class PackedExperts:
    """Quantised matrices for `moe`, in an order that every release reads.

    `data` is uint8 with a row for each expert, and those rows may be moved or selected.
    """

    data: Tensor
    _packing: tuple[int, ...]  # how they were packed, which only the operators read


def _packed(
    operator: Callable[..., object],
    arguments: tuple[object, ...],
    rows: torch.dtype,
    *others: torch.dtype,
) -> PackedExperts:
    """`rows` may be BF16, FP8 or any of `others`."""
    if rows not in (allowed := (torch.bfloat16, *others, FP8)):
        raise ValueError(f"rows is {rows}; it must be {' or '.join(map(str, allowed))}")
    data, packing = call(operator, *arguments, str(rows).removeprefix("torch."))
    return PackedExperts(data, tuple(packing))


def pack_mxfp4(
    values: Tensor, scales: Tensor, *, gating: Gating, rows: torch.dtype = torch.bfloat16
) -> PackedExperts:
    """Packs values [experts, n, k / 2] and their UE8M0 scales [experts, n, k / 32].

    `gating` is "none" for the down matrices. `rows` is the type in which tokens are multiplied:
    BF16, or float8_e4m3fn, which is faster for many tokens.
    """
    if values.dim() == 4:  # gpt-oss gives each group of 32 a dimension of its own
        values = values.flatten(2)
    return _packed(operators._pack_mxfp4.default, (values, scales, gating), rows)


def pack_mxfp8(
    values: Tensor, scales: Tensor, *, gating: Gating, rows: torch.dtype = torch.bfloat16
) -> PackedExperts:
    """Packs E4M3 values [experts, n, k] and their UE8M0 scales [experts, n, k / 32].

    `gating` and `rows` are as for `pack_mxfp4`. FP8 rows round the values that lie over 2^14 times
    below the largest that their row can hold.
    """
    return _packed(operators._pack_mxfp8.default, (values, scales, gating), rows)


def pack_nvfp4(
    values: Tensor,
    scales: Tensor,
    global_scales: Tensor,
    *,
    gating: Gating,
    checkpoint: Nvfp4Checkpoint,
    rows: torch.dtype = torch.bfloat16,
) -> PackedExperts:
    """Packs values [experts, n, k / 2] and their E4M3 scales [experts, n, k / 16].

    `global_scales` is FP32 [experts], or [experts, 2] if gates and ups have their own. ModelOpt's
    multiply the weights, and compressed-tensors' divide them. `rows` is BF16, FP16 or
    float8_e4m3fn, which is faster for many tokens but rounds the weights to FP8 too.
    """
    if gating != "none" and global_scales.shape[1:] in ((), (1,)):
        global_scales = global_scales.reshape(-1, 1).repeat(1, 2)
    arguments = values, scales, global_scales, gating, checkpoint
    return _packed(operators._pack_nvfp4.default, arguments, rows, torch.float16)


def pack_int4(
    values: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    gating: Gating,
    checkpoint: Checkpoint = "compressed-tensors",
    rows: torch.dtype | None = None,
) -> PackedExperts:
    """Packs INT4 matrices as `checkpoint` stores them, stacked along a first dimension.

    Tokens have the type of `scales`. Groups must be runs of columns, so GPTQ's activation order
    (`desc_act`) is not supported. `gating` is "none" for the down matrices. With BF16 scales, no
    zero points and groups of at least 128, `rows` may be float8_e4m3fn.
    """
    if rows is None:
        rows = torch.float16 if scales.dtype == torch.float16 else torch.bfloat16
    arguments = values, scales, zero_points, gating, checkpoint
    return _packed(operators._pack_int4.default, arguments, rows, torch.float16)
