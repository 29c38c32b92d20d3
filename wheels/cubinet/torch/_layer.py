"""A whole MoE layer."""

import ctypes

import torch
from torch import Tensor

from cubinet import _ops_abi as abi
from cubinet.torch._backend import TYPES, engine
from cubinet.torch._dispatch import operator
from cubinet.torch._tensors import (
    FLOATS,
    FP8,
    IDS,
    WIDE,
    address_of,
    blocks,
    device_of,
    rows_of,
    shape_of,
    type_of,
)


def _new_result(x: Tensor, **_: object) -> Tensor:
    return x.new_empty(x.shape)


def _scales_of(name: str, scale: Tensor | None, matrices: Tensor) -> int:
    if (scale is None) == (matrices.dtype == FP8):
        raise ValueError(f"FP8 experts need {name}, and no others take it")
    if scale is None:
        return 0
    experts, n, k = matrices.shape
    shape = experts, blocks(n), blocks(k)
    return address_of(name, scale, torch.float32, shape, matrices.get_device())


@operator(_new_result)
def moe(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    gate_up: Tensor,
    down: Tensor,
    gate_up_scale: Tensor | None = None,
    down_scale: Tensor | None = None,
) -> Tensor:
    """Runs x [tokens, hidden] through the SwiGLU experts `ids`, and sums them by `weights`.

    `gate_up` is [experts, 2 * intermediate, hidden], gates first, and `down` is
    [experts, hidden, intermediate]. An id outside the experts adds nothing.
    """
    device = device_of("x", x)
    fp8 = gate_up.dtype == FP8
    wide = type_of("x", x, (torch.bfloat16,) if fp8 else WIDE)
    dtype = FP8 if fp8 else wide
    tokens, hidden = shape_of("x", x, 2)
    experts, _, intermediate = shape_of("down", down, 3)
    top_k = shape_of("ids", ids, 2)[1]
    out = _new_result(x)
    args = abi.MoeArgs(
        size=ctypes.sizeof(abi.MoeArgs),
        type=TYPES[dtype],
        ids_type=TYPES[type_of("ids", ids, IDS)],
        weights_type=TYPES[type_of("weights", weights, FLOATS)],
        tokens=tokens,
        hidden=hidden,
        intermediate=intermediate,
        experts=experts,
        top_k=top_k,
        x=x.data_ptr(),
        x_stride=rows_of("x", x, (tokens, hidden), device),
        ids=address_of("ids", ids, ids.dtype, (tokens, top_k), device),
        weights=address_of("weights", weights, weights.dtype, (tokens, top_k), device),
        gate_up=address_of("gate_up", gate_up, dtype, (experts, 2 * intermediate, hidden), device),
        down=address_of("down", down, dtype, (experts, hidden, intermediate), device),
        gate_up_scale=_scales_of("gate_up_scale", gate_up_scale, gate_up),
        down_scale=_scales_of("down_scale", down_scale, down),
        out=out.data_ptr(),
    )
    args.workspace_size = engine.workspace_size(args)
    # PyTorch's allocator hands it out again only to work that follows on this stream.
    workspace = x.new_empty((args.workspace_size,), dtype=torch.uint8)
    args.workspace = workspace.data_ptr()
    engine.run("cubinet_moe", device, ctypes.byref(args))
    return out
