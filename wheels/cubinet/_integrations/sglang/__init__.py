"""SGLang's plug-in for serving. It does nothing unasked."""

import contextvars
import logging
import os
import weakref
from collections.abc import Callable
from typing import Any

from cubinet._integrations.serving import VARIABLE, is_on

logger = logging.getLogger("sglang.cubinet")

_MODULE = "sglang.srt.model_loader.loader"
_ANY_LOAD = (
    "sglang.srt.model_executor.model_runner_components.load_model_utils"
    ".load_model_with_memory_saver"
)
_EXPERTS = "sglang.srt.layers.moe.fused_moe_triton.layer.FusedMoE"
# These load a checkpoint's weights into a new model, and hand no converted weights to anyone.
_LOADERS = "DefaultModelLoader", "DummyModelLoader", "RunaiModelStreamerLoader"
_SUBCLASSES = ("ModelOptModelLoader",)  # which pass a quantised checkpoint on to their base

# Weight updates pass the same hooks, when layers are converted and CUDA graphs are captured.
_is_first_load = contextvars.ContextVar("is_first_load", default=False)
_examined: weakref.WeakSet[Any] = weakref.WeakSet()


def serve() -> None:
    """SGLang logs what a plug-in raises here and goes on, so all that can fail is in the hooks."""
    if os.environ.get(VARIABLE, "0") == "0":
        return
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    for loader in _LOADERS:
        HookRegistry.register(f"{_MODULE}.{loader}.load_model", _load, HookType.AROUND)
    # Both come just before SGLang converts a model's weights for its kernels.
    for loaded in "DefaultModelLoader.postprocess_weights", "initialize_dummy_weights":
        HookRegistry.register(f"{_MODULE}.{loaded}", _take, HookType.BEFORE)
    HookRegistry.register(_ANY_LOAD, _log_if_bypassed, HookType.AFTER)
    HookRegistry.register(f"{_EXPERTS}.__init__", _note_attributes, HookType.AFTER)


def _load(load_model: Callable[..., Any], loader: Any, *given: Any, **named: Any) -> Any:
    before = _is_first_load.set(is_on() and type(loader).__name__ in _LOADERS + _SUBCLASSES)
    try:
        return load_model(loader, *given, **named)
    finally:
        _is_first_load.reset(before)


def _log_if_bypassed(loaded: Any, *_: object, **__: object) -> None:
    if is_on() and getattr(loaded, "model", None) not in _examined:
        logger.warning("cubinet: took no layer; the loader converts weights in an unknown way")


def _note_attributes(_: None, experts: Any, *__: object, **___: object) -> None:
    """A model may add others, which tell SGLang's kernels how to read the layer."""
    experts.cubinet_attributes = {*vars(experts), "cubinet_attributes"}


def _take(model: Any, *_: object, **__: object) -> None:
    if _is_first_load.get():
        from cubinet._integrations.sglang.loading import take_layers

        _is_first_load.set(False)
        _examined.add(model)
        decisions = take_layers(model)
        (logger.info if decisions.taken else logger.warning)("%s", decisions)
