"""Takes layers over once their weights are loaded. A layer that is declined is not touched."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from cubinet._integrations.serving import always_compares, takeover
from cubinet._integrations.serving.comparison import Comparisons
from cubinet._integrations.serving.decisions import Decisions, decline_if, load_kernels, reason_for
from cubinet._integrations.sglang import experts, linear, logger
from cubinet._loader.errors import Error

# Any release may serve. These have passed tests/serving, so they are spared the comparisons.
TESTED = "0.5.23", "1.0.1"


def take_layers(model: torch.nn.Module) -> Decisions:
    comparisons = peers = None
    try:
        from sglang.srt.runtime_context import get_device

        obstacle = load_kernels(torch.device(get_device().device))
        _check_options(model)
        peers, comparisons = _peers(), _comparisons()
    except Error:
        raise
    except Exception as error:
        obstacle = reason_for(error)
    return takeover.take_layers(model, [experts, linear], obstacle, comparisons, peers)


def _check_options(model: torch.nn.Module) -> None:
    from sglang.srt.runtime_context import get_exec, get_lora, get_model

    home = type(model).__module__
    decline_if(not home.startswith("sglang."), f"the model's package, {home}, is unknown")
    decline_if(get_lora().enable_lora or get_lora().lora_paths, "LoRA is enabled")
    decline_if(
        get_exec().deterministic.enable_deterministic_inference,
        "deterministic inference is enabled",
    )
    decline_if(
        get_model().weight_cache_mode != "off"
        or get_model().remote_instance_weight_loader_start_seed_via_transfer_engine,
        "other servers may copy the weights",
    )
    decline_if(
        get_exec().moe.enable_elastic_expert_backup, "a backup may write into converted weights"
    )


def _peers() -> Any:
    """The ranks that send each other experts, if any do."""
    from sglang.srt.runtime_context import get_exec, get_parallel

    return get_parallel().tp_group.cpu_group if get_exec().moe.enable_eplb else None


def _comparisons() -> Comparisons | None:
    from sglang.srt.environ import envs
    from sglang.srt.runtime_context import get_model

    release = version("sglang")
    if release.partition("+")[0] in TESTED and not always_compares():
        return None
    weights = "dummy" if get_model().load_format == "dummy" else "loaded"
    context = f"SGLang {release}, {torch.cuda.get_device_name()}, {weights} weights"
    return Comparisons(context, Path(envs.SGLANG_CACHE_DIR.get()), logger)
