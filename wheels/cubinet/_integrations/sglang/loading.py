"""Takes layers over once their weights are loaded. A layer that is declined is not touched."""

import torch
from sglang.srt.runtime_context import get_device, get_exec, get_lora

from cubinet._integrations.serving.decisions import Decisions, decline_if, load_kernels
from cubinet._integrations.sglang import experts, linear


def take_layers(model: torch.nn.Module) -> Decisions:
    obstacle = load_kernels(torch.device(get_device().device)) or _obstacle()
    decisions = Decisions()
    for module in model.modules():
        for layers in experts, linear:
            if kind := layers.kind_of(module):
                with decisions.deciding(kind):
                    decline_if(obstacle, obstacle or "")
                    layers.take(module)
    return decisions


def _obstacle() -> str | None:
    if get_lora().enable_lora or get_lora().lora_paths:
        return "LoRA is enabled"
    if get_exec().deterministic.enable_deterministic_inference:
        return "deterministic inference is enabled"
    return None
