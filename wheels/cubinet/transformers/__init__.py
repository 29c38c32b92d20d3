"""Importing this adds `experts_implementation="cubinet"` to transformers."""

from typing import Any

import torch
from torch import Tensor
from transformers.integrations import finegrained_fp8
from transformers.integrations.moe import ExpertsInterface

from cubinet.torch import moe
from cubinet.transformers import _gpt_oss, _weights
from cubinet.transformers._settings import function_of

__all__: list[str] = []


def _forward(
    experts: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    activation, gating, limit = function_of(experts)
    scales = biases = None, None
    gate_up: Any
    down: Any
    if _weights.is_packed(experts) or experts.down_proj.dtype == torch.int8:
        gate_up, down = _weights.packed(experts, "", "_scale_inv", gating)
    else:
        gate_up, down = _weights.row_major(experts)
        if down.dtype == torch.float8_e4m3fn:
            scales = experts.gate_up_proj_scale_inv, experts.down_proj_scale_inv
    if getattr(experts, "has_bias", False):
        biases = experts.gate_up_proj_bias, experts.down_proj_bias
    choices = top_k_index.contiguous(), top_k_weights.contiguous()
    tensors = hidden_states, *choices, gate_up, down, *scales, *biases
    return moe(*tensors, activation=activation, gating=gating, limit=limit)


ExpertsInterface.register("cubinet", _forward)
if hasattr(finegrained_fp8, "FP8ExpertsInterface"):
    finegrained_fp8.FP8ExpertsInterface.register("cubinet", _forward)
_gpt_oss.install()
