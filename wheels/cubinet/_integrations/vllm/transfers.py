"""Keeps weights that are laid out for cubinet apart from those laid out for vLLM's kernels.

Weights in a checkpoint's layout may come in at any time, since they are converted again.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

from cubinet._integrations.serving.decisions import decline_if

# These hand a checkpoint's tensors to the model's `load_weights`.
_TRANSFER_BACKENDS = "nccl", "ipc"
_ADVICE = "Start the server without CUBINET_SERVE to do that."

_guards: set[object] = set()


def check_options(config: Any) -> None:
    sharing = getattr(config, "model_share_config", None)
    decline_if(
        (sharing is not None and sharing.export)
        or config.load_config.load_format == "modelexpress",
        "other servers may copy the weights",
    )
    decline_if(config.parallel_config.enable_elastic_ep, "ranks may join and copy the weights")
    if (transfer := config.weight_transfer_config) is not None:
        decline_if(
            transfer.backend not in _TRANSFER_BACKENDS,
            f"weight transfer by {transfer.backend} may write into converted weights",
        )


def refuse_saving(layer: torch.nn.Module) -> None:
    def refuse(*_: object) -> None:
        raise RuntimeError(f"cubinet has repacked the experts, so they cannot be saved. {_ADVICE}")

    layer.register_state_dict_pre_hook(refuse)


def refuse_converted_weights() -> None:
    """From now on, in this process's worker. A method that a release lacks needs no guard."""
    worker = getattr(sys.modules.get("vllm.v1.worker.gpu_worker"), "Worker", None)
    _guard(
        worker,
        "reload_weights",
        lambda given, named: not (given[3:4] or [named.get("is_checkpoint_format", True)])[0],
        "weights in the format of vLLM's kernels cannot be loaded",
    )
    _guard(
        worker,
        "save_tensorized_model",
        lambda given, named: True,
        "the model cannot be saved in the format of vLLM's kernels",
    )


def _guard(owner: Any, name: str, is_refused: Callable[[Any, Any], bool], consequence: str) -> None:
    method = getattr(owner, name, None)
    if method is None or method in _guards:
        return

    @functools.wraps(method)
    def guarded(*given: Any, **named: Any) -> Any:
        if is_refused(given, named):
            raise RuntimeError(f"cubinet runs some layers, so {consequence}. {_ADVICE}")
        return method(*given, **named)

    _guards.add(guarded)
    setattr(owner, name, guarded)
