"""Repacks 4-bit experts from a checkpoint's layout into the one that the kernels read."""

import dataclasses
from importlib import metadata
from typing import Any, Literal

import torch
from torch import Tensor

from cubinet.torch._dispatch import call, operators
from cubinet.torch._fakes import FP8

Gating = Literal["stacked", "interleaved", "none"]
Checkpoint = Literal["compressed-tensors", "gptq", "gptq_v2", "awq"]


@dataclasses.dataclass(frozen=True)
class PackedExperts:
    """4-bit matrices for `moe`. Their order may change between releases, so no other loads them.

    `data` is uint8 with a row for each expert, and those rows may be moved or selected.
    """

    data: Tensor
    _packing: tuple[int, ...]  # how they were packed, which only the operators read

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"release": metadata.version("cubinet")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("release") != metadata.version("cubinet"):
            raise ValueError("another release of cubinet packed these experts. Pack them again.")
        vars(self).update(data=state["data"], _packing=state["_packing"])


def pack_mxfp4(
    values: Tensor, scales: Tensor, *, gating: Gating, rows: torch.dtype = torch.bfloat16
) -> PackedExperts:
    """Packs values [experts, n, k / 2] and their UE8M0 scales [experts, n, k / 32].

    `gating` is "none" for the down matrices. `rows` is the type in which tokens are multiplied:
    BF16, or float8_e4m3fn, which is faster for many tokens.
    """
    if rows not in (torch.bfloat16, FP8):
        raise ValueError(f"rows is {rows}; it must be torch.bfloat16 or {FP8}")
    if values.dim() == 4:  # gpt-oss gives each group of 32 a dimension of its own
        values = values.flatten(2)
    data, packing = call(operators._pack_mxfp4.default, values, scales, gating, rows == FP8)
    return PackedExperts(data, tuple(packing))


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
    arguments = values, scales, zero_points, gating, checkpoint
    data, packing = call(operators._pack_int4.default, *arguments)
    return PackedExperts(data, tuple(packing))
