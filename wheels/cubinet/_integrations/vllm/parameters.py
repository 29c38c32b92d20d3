"""Changes a layer's parameters so that each of vLLM's ways to reload weights still works."""

import functools
import math
from collections.abc import Callable
from typing import Any

from cubinet._integrations.serving.experts import Release, Replace, drop


def editors() -> tuple[Replace, Release]:
    from vllm.model_executor import utils
    from vllm.model_executor.model_loader import reload

    if not hasattr(reload, "direct"):
        return utils.replace_parameter, drop
    return utils.replace_parameter, functools.partial(_release, utils.retire_parameter)


def _release(retire: Callable[[Any, str], None], layer: Any, packed: str, names: list[str]) -> None:
    """A direct reload loads into the very parameters that the checkpoint first filled.

    So the scales and zero points stay, but as views of the packed matrices' memory, behind the
    place where the values will be loaded. The packed matrices are large enough for them all.
    """
    held = getattr(layer, packed)
    if not hasattr(held, "_ckpt"):  # vLLM reloads this model layer by layer
        drop(layer, packed, names)
        return
    _, (shape, _, dtype, _), *_ = held._ckpt
    spare = held.data.view(-1)[math.prod(shape) * dtype.itemsize :]
    for name in names:
        parameter = getattr(layer, name)
        if (size := parameter.nbytes) <= len(spare):
            parameter.data = spare[:size].view(parameter.dtype).view(parameter.shape)
            spare = spare[size:]
        retire(layer, name)
