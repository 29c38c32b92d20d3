"""Takes layers over between vLLM's loading their weights and its converting them for its kernels.

By then the model is built, so every setting of a layer is final, and the weights are still as the
checkpoint has them. A layer that is declined has not been touched.
"""

import functools
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from cubinet._integrations.serving import VARIABLE, always_compares, takeover
from cubinet._integrations.serving.comparison import Comparisons
from cubinet._integrations.serving.decisions import Decisions, decline_if, load_kernels, reason_for
from cubinet._integrations.vllm import experts, linear, logger, router, transfers

# Any release may serve. These have passed tests/serving, so they are spared the comparisons.
TESTED = "0.26.0", "0.35.0", "0.36.0"

_logged: list[str] = []


def install() -> None:
    from vllm import envs
    from vllm.config import get_current_vllm_config
    from vllm.model_executor.model_loader import base_loader

    convert = base_loader.process_weights_after_loading

    @functools.wraps(convert)
    def take_and_convert(model: Any, *arguments: Any, **named: Any) -> Any:
        decisions, routers = take_layers(model, get_current_vllm_config())
        converted = convert(model, *arguments, **named)
        _logged.append(str(decisions))
        (logger.info if decisions.taken else logger.warning)("%s", decisions)
        if routers.taken or routers.left:
            logger.info("%s", routers)
        return converted

    # vLLM finds a compiled graph by its own variables and settings, before it traces anything.
    # Without this it would run a graph that was compiled for other layers than these.
    envs.environment_variables[VARIABLE] = lambda: " ".join([version("cubinet"), *_logged])
    base_loader.process_weights_after_loading = take_and_convert


def take_layers(model: torch.nn.Module, config: Any) -> tuple[Decisions, Decisions]:
    """Gives the decisions on the layers, and then those on the routers of their experts."""
    obstacle = load_kernels(torch.device(config.device_config.device))
    comparisons = peers = None
    try:
        _check_options(config)
        transfers.check_options(config)
        peers, comparisons = _peers(config), _comparisons(config)
    except Exception as error:
        obstacle = obstacle or reason_for(error)
    decisions = takeover.take_layers(model, [experts, linear], obstacle, comparisons, peers)
    if decisions.taken:
        transfers.refuse_converted_weights()
    # The ranks need not agree on routers.
    return decisions, takeover.take_layers(model, [router], obstacle, comparisons)


def _check_options(config: Any) -> None:
    from vllm import envs

    decline_if(config.lora_config is not None, "LoRA is enabled")
    decline_if(envs.VLLM_BATCH_INVARIANT, "VLLM_BATCH_INVARIANT is set")
    offload = config.offload_config
    decline_if(
        offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size,
        "weights are offloaded to the CPU",
    )
    decline_if(VARIABLE not in envs.compile_factors(), "the compile cache would ignore cubinet")


def _peers(config: Any) -> Any:
    """The ranks that send each other tokens or experts, if any do."""
    from vllm.distributed import get_ep_group

    parallel = config.parallel_config
    exchanges = parallel.data_parallel_size > 1 or parallel.enable_expert_parallel
    return get_ep_group().cpu_group if exchanges and config.model_config.is_moe else None


def _comparisons(config: Any) -> Comparisons | None:
    from vllm import envs

    release = version("vllm")
    if release.partition("+")[0] in TESTED and not always_compares():
        return None
    weights = "dummy" if config.load_config.load_format == "dummy" else "loaded"
    context = f"vLLM {release}, {torch.cuda.get_device_name()}, {weights} weights"
    return Comparisons(context, Path(envs.VLLM_CACHE_ROOT), logger)
