"""A whole MoE layer."""

from typing import Literal

import torch
from torch import Tensor

from cubinet.torch._dispatch import call, call_into, operators
from cubinet.torch._packing import Gating, PackedExperts

Activation = Literal["silu", "gelu", "gelu_tanh", "relu2", "gpt_oss", "situ"]

_moe = operators.moe.default
_moe_into = operators._moe_into.default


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
    x_scale: Tensor | None = None,
    situ_beta: float = 0.0,
    situ_linear_beta: float = 0.0,
    out: Tensor | None = None,
) -> Tensor:
    """Runs x [tokens, hidden] through the experts `ids`, and sums them by `weights`.

    `gate_up` is [experts, 2 * intermediate, hidden] and `down` is [experts, hidden, intermediate],
    or both are packed. The shape of FP8's scales says whether they are for each square block of
    128, 64 or 32, each row, each of gate and up, or each expert. `expert_map` is int32, and gives
    each id its index among these experts, or -1. An id outside the experts adds nothing. A `limit`
    keeps gates below it, and ups within it either way. With `x_scale`, x is FP8, and has a scale
    for each 128 columns, each token or all.
    """
    packing: tuple[int, ...] | None = None
    if isinstance(gate_up, PackedExperts) and isinstance(down, PackedExperts):
        packing, gate_up, down = gate_up._packing + down._packing, gate_up.data, down.data
    elif isinstance(gate_up, PackedExperts) or isinstance(down, PackedExperts):
        raise ValueError("only one of gate_up and down is packed. Pack both.")
    tensors = x, ids, weights, gate_up, down, gate_up_scale, down_scale, gate_up_bias, down_bias
    arguments: tuple[object, ...] = (
        *tensors,
        expert_map,
        activation,
        gating,
        limit,
        packing,
        x_scale,
    )
    arguments += situ_beta, situ_linear_beta
    if out is None:
        return call(_moe, *arguments)
    inputs = *tensors, x_scale
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in inputs):
        return out.copy_(call(_moe, *arguments))  # so that `backward` through it is refused
    return call_into(out, _moe_into, out, *arguments)
