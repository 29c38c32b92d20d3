"""Repacks 4-bit experts from a checkpoint's layout into the one that the kernels read."""

import ctypes
import dataclasses
from typing import Literal

import torch
from torch import Tensor

from cubinet import _ops_abi as abi
from cubinet.torch._backend import TYPES, engine
from cubinet.torch._tensors import FP8, WIDE, address_of, choice_of, device_of, shape_of, type_of

Gating = Literal["stacked", "interleaved", "none"]
Checkpoint = Literal["compressed-tensors", "gptq", "gptq_v2", "awq"]

GATINGS = {"stacked": abi.STACKED, "interleaved": abi.INTERLEAVED, "none": abi.UNGATED}
_CHECKPOINTS = {
    "compressed-tensors": abi.ROW_MAJOR,
    "gptq": abi.GPTQ,
    "gptq_v2": abi.GPTQ_V2,
    "awq": abi.AWQ,
}


@dataclasses.dataclass(frozen=True)
class PackedExperts:
    """4-bit matrices for `moe`. Their order may change between releases, so do not save them.

    `data` is uint8 with a row for each expert, and those rows may be moved or selected.
    """

    data: Tensor
    _packing: tuple[int, ...]  # type, rows_type, gating, n, k, group_size, zero_points


def pack_mxfp4(
    values: Tensor, scales: Tensor, *, gating: Gating, rows: torch.dtype = torch.bfloat16
) -> PackedExperts:
    """Packs values [experts, n, k / 2] and their UE8M0 scales [experts, n, k / 32].

    `gating` is "none" for the down matrices. `rows` is the type in which tokens are multiplied:
    BF16, or float8_e4m3fn, which is faster for many tokens.
    """
    device = device_of("values", values)
    type_of("values", values, (torch.uint8, torch.int8, torch.float4_e2m1fn_x2))
    type_of("scales", scales, (torch.uint8, torch.float8_e8m0fnu))
    if rows not in (torch.bfloat16, FP8):
        raise ValueError(f"rows is {rows}; it must be torch.bfloat16 or {FP8}")
    if values.dim() == 4:  # gpt-oss gives each group of 32 a dimension of its own
        values = values.flatten(2)
    experts, n, pairs = shape_of("values", values, 3)
    args = abi.PackArgs(
        type=abi.MXFP4,
        rows_type=TYPES[rows],
        experts=experts,
        n=n,
        k=2 * pairs,
        values=address_of("values", values, values.dtype, values.shape, device),
        scales=address_of("scales", scales, scales.dtype, (experts, n, pairs // 16), device),
    )
    return _pack(args, gating, values)


def pack_int4(
    values: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    gating: Gating,
    checkpoint: Checkpoint = "compressed-tensors",
) -> PackedExperts:
    """Packs INT4 matrices as `checkpoint` stores them, stacked along a first dimension.

    Tokens have the type of `scales`. Groups must be runs of columns, so GPTQ's activation order
    (`desc_act`) is not supported. `gating` is "none" for the down matrices.
    """
    device = device_of("values", values)
    layout = choice_of("checkpoint", checkpoint, _CHECKPOINTS)
    experts, height, width = shape_of("values", values, 3)
    if layout == abi.ROW_MAJOR:
        n, k, groups = height, 8 * width, shape_of("scales", scales, 3)[2]
        scales_shape, zeros_shape = (experts, n, groups), (experts, n // 8, groups)
    else:
        n, k = (8 * width, height) if layout == abi.AWQ else (width, 8 * height)
        groups = shape_of("scales", scales, 3)[1]
        scales_shape, zeros_shape = (experts, groups, n), (experts, groups, n // 8)
    if groups == 0 or k % groups:
        raise ValueError(f"scales has {groups} groups, which do not divide the {k} columns")
    args = abi.PackArgs(
        type=abi.INT4,
        rows_type=TYPES[type_of("scales", scales, WIDE)],
        checkpoint=layout,
        experts=experts,
        n=n,
        k=k,
        group_size=k // groups,
        values=address_of("values", values, torch.int32, values.shape, device),
        scales=address_of("scales", scales, scales.dtype, scales_shape, device),
    )
    if zero_points is not None:
        args.zero_points = address_of("zero_points", zero_points, torch.int32, zeros_shape, device)
    return _pack(args, gating, values)


def _pack(args: abi.PackArgs, gating: str, like: Tensor) -> PackedExperts:
    args.size = ctypes.sizeof(abi.PackArgs)
    args.gating = choice_of("gating", gating, GATINGS)
    args.packed_size = engine.size_of("cubinet_moe_packed_size", args)
    data = like.new_empty((args.experts, args.packed_size // args.experts), dtype=torch.uint8)
    args.packed = data.data_ptr()
    engine.run("cubinet_moe_pack", like.get_device(), ctypes.byref(args))
    # Once packed, all longer groups are alike.
    group_size = args.group_size if args.group_size in (0, 32, 64) else 128
    sizes = args.n, args.k, group_size, int(bool(args.zero_points))
    return PackedExperts(data, (args.type, args.rows_type, args.gating, *sizes))
