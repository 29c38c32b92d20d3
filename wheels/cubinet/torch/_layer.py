"""A whole MoE layer."""

import ctypes
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from cubinet import _ops_abi as abi
from cubinet.torch._backend import TYPES, engine
from cubinet.torch._dispatch import is_direct, register
from cubinet.torch._packing import GATINGS, Gating, PackedExperts
from cubinet.torch._tensors import (
    FLOATS,
    FP8,
    IDS,
    WIDE,
    Shape,
    address_of,
    blocks,
    choice_of,
    device_of,
    rows_of,
    shape_of,
    type_of,
)

Activation = Literal["silu", "gelu", "gelu_tanh", "relu2", "gpt_oss"]

_ACTIVATIONS = {
    "silu": abi.SILU,
    "gelu": abi.GELU,
    "gelu_tanh": abi.GELU_TANH,
    "relu2": abi.RELU2,
    "gpt_oss": abi.GPT_OSS,
}
_SCALE_TYPES = {torch.float32: abi.FP32, torch.uint8: abi.UE8M0, torch.float8_e8m0fnu: abi.UE8M0}


def moe(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    gate_up: Tensor | PackedExperts,
    down: Tensor | PackedExperts,
    gate_up_scale: Tensor | None = None,
    down_scale: Tensor | None = None,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    expert_map: Tensor | None = None,
    activation: Activation = "silu",
    gating: Gating = "stacked",
    limit: float = 0.0,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Runs x [tokens, hidden] through the experts `ids`, and sums them by `weights`.

    `gate_up` is [experts, 2 * intermediate, hidden] and `down` is [experts, hidden, intermediate],
    or both come from `pack_mxfp4` or `pack_int4`. The shape of FP8's scales says whether they are
    for each 128x128 block, each row or each expert. `expert_map` is int32, and gives each id its
    index among these experts, or -1. An id outside the experts adds nothing. A `limit` keeps gates
    below it, and ups within it either way.
    """
    packing: tuple[int, ...] = ()
    if isinstance(gate_up, PackedExperts) and isinstance(down, PackedExperts):
        packing, gate_up, down = gate_up._packing + down._packing, gate_up.data, down.data
    elif isinstance(gate_up, PackedExperts) or isinstance(down, PackedExperts):
        raise ValueError("only one of gate_up and down is packed. Pack both.")
    tensors = x, ids, weights, gate_up, down, gate_up_scale, down_scale, gate_up_bias, down_bias
    if is_direct(out, *tensors):
        return _run(*tensors, expert_map, activation, gating, limit, packing, out)
    result = _registered(*tensors, expert_map, activation, gating, limit, packing or None)
    return result if out is None else out.copy_(result)


def _new_result(x: Tensor, **_: object) -> Tensor:
    return x.new_empty(x.shape)


def _run(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    gate_up: Tensor,
    down: Tensor,
    gate_up_scale: Tensor | None = None,
    down_scale: Tensor | None = None,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    expert_map: Tensor | None = None,
    activation: str = "silu",
    gating: str = "stacked",
    limit: float = 0.0,
    packing: Sequence[int] | None = None,
    out: Tensor | None = None,
) -> Tensor:
    device = device_of("x", x)
    tokens, hidden = shape_of("x", x, 2)
    top_k = shape_of("ids", ids, 2)[1]
    args = abi.MoeArgs(
        size=ctypes.sizeof(abi.MoeArgs),
        ids_type=TYPES[type_of("ids", ids, IDS)],
        weights_type=TYPES[type_of("weights", weights, FLOATS)],
        tokens=tokens,
        hidden=hidden,
        top_k=top_k,
        x=x.data_ptr(),
        x_stride=rows_of("x", x, (tokens, hidden), device),
        ids=address_of("ids", ids, ids.dtype, (tokens, top_k), device),
        weights=address_of("weights", weights, weights.dtype, (tokens, top_k), device),
        gating=choice_of("gating", gating, GATINGS),
        activation=choice_of("activation", activation, _ACTIVATIONS),
        limit=limit,
    )
    if packing:
        _set_packed(args, x, gate_up, down, packing)
    else:
        _set_matrices(args, x, gate_up, down)
    _set_scales(args, gate_up_scale, down_scale, device)
    if gate_up_bias is not None:
        shape = _shapes_of(args)[0][:2]
        args.gate_up_bias = address_of("gate_up_bias", gate_up_bias, x.dtype, shape, device)
    if down_bias is not None:
        args.down_bias = address_of("down_bias", down_bias, x.dtype, (args.experts, hidden), device)
    if expert_map is not None:
        (args.mapped_experts,) = mapped = shape_of("expert_map", expert_map, 1)
        args.expert_map = address_of("expert_map", expert_map, torch.int32, mapped, device)

    if out is None:
        out = _new_result(x)
    else:
        type_of("out", out, (x.dtype,))
        args.out_stride = rows_of("out", out, (tokens, hidden), device)
    args.out = out.data_ptr()
    args.workspace_size = engine.size_of("cubinet_moe_workspace", args)
    # PyTorch's allocator hands it out again only to work that follows on this stream.
    workspace = x.new_empty((args.workspace_size,), dtype=torch.uint8)
    args.workspace = workspace.data_ptr()
    engine.run("cubinet_moe", device, ctypes.byref(args))
    return out


def _shapes_of(args: abi.MoeArgs) -> tuple[Shape, Shape]:
    """Of gate_up and down, before any packing."""
    experts, hidden, intermediate = args.experts, args.hidden, args.intermediate
    n = intermediate if args.gating == abi.UNGATED else 2 * intermediate
    return (experts, n, hidden), (experts, hidden, intermediate)


def _set_matrices(args: abi.MoeArgs, x: Tensor, gate_up: Tensor, down: Tensor) -> None:
    fp8 = gate_up.dtype == FP8
    wide = type_of("x", x, (torch.bfloat16,) if fp8 else WIDE)
    dtype = FP8 if fp8 else wide
    args.type = TYPES[dtype]
    args.experts, _, args.intermediate = shape_of("down", down, 3)
    first, second = _shapes_of(args)
    args.gate_up = address_of("gate_up", gate_up, dtype, first, x.get_device())
    args.down = address_of("down", down, dtype, second, x.get_device())


def _set_packed(
    args: abi.MoeArgs, x: Tensor, gate_up: Tensor, down: Tensor, packing: Sequence[int]
) -> None:
    kind, rows, _, _, _, group_size, zero_points = packing[:7]
    args.type, args.rows_type = kind, rows
    args.group_size, args.zero_points = group_size, zero_points
    type_of("x", x, (torch.float16 if rows == abi.FP16 else torch.bfloat16,))
    args.experts, args.intermediate = shape_of("down", down, 2)[0], packing[11]
    first, second = _shapes_of(args)
    for name, data, given, gating, (experts, n, k) in (
        ("gate_up", gate_up, packing[:7], args.gating, first),
        ("down", down, packing[7:], abi.UNGATED, second),
    ):
        if tuple(given) != (kind, rows, gating, n, k, group_size, zero_points):
            raise ValueError(
                f"{name} was packed as {given[3]} x {given[4]} with gating="
                f"{list(GATINGS)[given[2]]!r}; this layer needs {n} x {k} with gating="
                f"{list(GATINGS)[gating]!r}, and the same type, rows, group size and use of zero "
                "points in both matrices"
            )
        shape = experts, data.shape[-1]
        setattr(args, name, address_of(name, data, torch.uint8, shape, x.get_device()))


def _set_scales(
    args: abi.MoeArgs, gate_up: Tensor | None, down: Tensor | None, device: int
) -> None:
    fp8 = args.type == abi.FP8
    for name, scale in ("gate_up_scale", gate_up), ("down_scale", down):
        if (scale is None) == fp8:
            raise ValueError(f"FP8 experts need {name}, and no others take it")
    if gate_up is None or down is None:
        return
    dtype = type_of("gate_up_scale", gate_up, _SCALE_TYPES)
    args.scale_type = _SCALE_TYPES[dtype]
    first, second = _shapes_of(args)
    if gate_up.dim() == 1:
        args.scaling, first, second = abi.PER_TENSOR, first[:1], second[:1]
    elif gate_up.shape[1:] in (first[1:2], (first[1], 1)):
        ones = (1,) * (gate_up.dim() - 2)
        args.scaling, first, second = abi.PER_ROW, first[:2] + ones, second[:2] + ones
    else:
        first, second = ((experts, blocks(n), blocks(k)) for experts, n, k in (first, second))
    args.gate_up_scale = address_of("gate_up_scale", gate_up, dtype, first, device)
    args.down_scale = address_of("down_scale", down, dtype, second, device)


_registered = register(
    "moe",
    "(Tensor x, Tensor ids, Tensor weights, Tensor gate_up, Tensor down, "
    "Tensor? gate_up_scale=None, Tensor? down_scale=None, Tensor? gate_up_bias=None, "
    'Tensor? down_bias=None, Tensor? expert_map=None, str activation="silu", '
    'str gating="stacked", float limit=0., int[]? packing=None) -> Tensor',
    _run,
    _new_result,
)
