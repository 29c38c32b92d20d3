"""SGLang's plug-in. It is tested against the installed package, and has never served a model."""

import logging
import os
from typing import Any

from cubinet._integrations.serving import VARIABLE, is_on, untested

logger = logging.getLogger("sglang.cubinet")

TESTED = ("1.0",)
_LOADER = "sglang.srt.model_loader.loader"


def serve() -> None:
    """SGLang logs what a plug-in raises here and goes on, so all that can fail is in the hooks."""
    if os.environ.get(VARIABLE, "0") == "0":
        return
    if reason := untested("SGLang", TESTED):
        logger.warning("cubinet: took no layer; %s", reason)
        return
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    # Both come just before SGLang converts a model's weights for its kernels.
    for loaded in "DefaultModelLoader.postprocess_weights", "initialize_dummy_weights":
        HookRegistry.register(f"{_LOADER}.{loaded}", _take, HookType.BEFORE)


def _take(model: Any, *_: object, **__: object) -> None:
    if is_on():
        from cubinet._integrations.sglang.loading import take_layers

        decisions = take_layers(model)
        (logger.info if decisions.taken else logger.warning)("%s", decisions)
