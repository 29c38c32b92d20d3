"""Importing this adds `experts_implementation="cubinet"` to transformers."""

from typing import Any

import torch
from transformers.activations import SiLUActivation
from transformers.integrations.moe import ExpertsInterface, _default_apply_gate

from cubinet.torch import moe

__all__: list[str] = []


def _obstacle(experts: Any) -> str | None:
    if not experts.has_gate or type(experts)._apply_gate is not _default_apply_gate:
        return "its gating is not SwiGLU"
    if not isinstance(experts.act_fn, SiLUActivation | torch.nn.SiLU):
        return "its activation is not SiLU"
    if experts.has_bias:
        return "it has biases"
    if experts.is_transposed or not experts.is_concatenated:
        return "its weights are transposed or interleaved"
    return None


def _forward(
    experts: Any,
    hidden_states: torch.Tensor,
    top_k_index: torch.Tensor,
    top_k_weights: torch.Tensor,
) -> torch.Tensor:
    if obstacle := _obstacle(experts):
        raise NotImplementedError(
            f"cubinet cannot run {type(experts).__name__}: {obstacle}. "
            'Use experts_implementation="grouped_mm".'
        )
    choices = top_k_index.contiguous(), top_k_weights.contiguous()
    return moe(hidden_states, *choices, experts.gate_up_proj, experts.down_proj)


ExpertsInterface.register("cubinet", _forward)
