"""Takes layers over between vLLM's loading their weights and its converting them for its kernels.

By then the model is built, so every setting of a layer is final, and the weights are still as the
checkpoint has them. A layer that is declined has not been touched.
"""

import functools
from importlib.metadata import version
from typing import Any

import torch
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.model_loader import base_loader

from cubinet._integrations.serving import VARIABLE
from cubinet._integrations.serving.decisions import Decisions, decline_if, load_kernels
from cubinet._integrations.vllm import experts, linear, logger, versions

_logged: list[str] = []


def install() -> None:
    convert = base_loader.process_weights_after_loading

    @functools.wraps(convert)
    def take_and_convert(model: Any, model_config: Any, target_device: torch.device) -> None:
        decisions = take_layers(model, target_device)
        convert(model, model_config, target_device)
        _logged.append(str(decisions))
        (logger.info if decisions.taken else logger.warning)("%s", decisions)

    base_loader.process_weights_after_loading = take_and_convert
    # vLLM finds a compiled graph by its own variables and settings, before it traces anything.
    # Without this it would run a graph that was compiled for other layers than these.
    envs.environment_variables[VARIABLE] = lambda: " ".join([version("cubinet"), *_logged])


def take_layers(model: torch.nn.Module, device: torch.device) -> Decisions:
    config = get_current_vllm_config()
    obstacle = load_kernels(device) or _obstacle(model, config)
    decisions = Decisions()
    for module in model.modules():
        for layers in experts, linear:
            if kind := layers.kind_of(module):
                with decisions.deciding(kind):
                    decline_if(obstacle, obstacle or "")
                    layers.take(module, config)
    return decisions


def _obstacle(model: torch.nn.Module, config: Any) -> str | None:
    if config.lora_config is not None:
        return "LoRA is enabled"
    if envs.VLLM_BATCH_INVARIANT:
        return "VLLM_BATCH_INVARIANT is set"
    offload = config.offload_config
    if offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size:
        return "weights are offloaded to the CPU"
    if versions.has_own_kernels(model):
        return "the model has kernels of its own that read the weights"
    return None
