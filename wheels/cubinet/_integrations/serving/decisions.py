"""Which of a model's layers cubinet takes, and why it leaves the others."""

import logging
from collections import Counter

import torch

from cubinet._integrations.serving import VARIABLE, allows_any_kernel
from cubinet._loader import operators
from cubinet._loader.errors import Error


class Declined(Exception):
    """A layer stays with its framework. The message completes "it is left because"."""


def decline_if(condition: object, reason: str) -> None:
    if condition:
        raise Declined(reason)


def reason_for(error: Exception) -> str:
    """Any error in looking at a layer means that the framework differs from what we know."""
    if isinstance(error, Declined):
        return str(error)
    logging.getLogger("cubinet").debug("cubinet: a layer is left", exc_info=error)
    message = str(error).partition("\n")[0]
    return f"the plug-in does not understand this release: {type(error).__name__}: {message}"


class Decisions:
    """Counts the layers of one model. As text, it is the line for the log."""

    def __init__(self) -> None:
        self.taken: Counter[str] = Counter()
        self.left: Counter[tuple[str, str]] = Counter()

    def __str__(self) -> str:
        taken = " and ".join(_layers(count, kind) for kind, count in self.taken.items())
        left = [f"left {_layers(n, kind)} ({reason})" for (kind, reason), n in self.left.items()]
        if not taken and not left:
            return "cubinet: took no layer; it found no experts and no FP8 linear layer"
        return "; ".join([f"cubinet: took {taken or 'no layer'}", *left])


def _layers(count: int, kind: str) -> str:
    return f"{count} {kind} layer{'' if count == 1 else 's'}"


def load_kernels(device: torch.device) -> str | None:
    """Raises if no kernel is usable. Otherwise gives the reason, if any, not to use them."""
    if device.type != "cuda" or torch.version.cuda is None:
        raise Error(f"{VARIABLE} is set, but the model is not on an NVIDIA GPU. Unset it.")
    ordinal = torch.cuda.current_device() if device.index is None else device.index
    try:
        operators.preload(ordinal, on_torch_stream=True)
        drawback = operators.drawback(ordinal)
    except Error as error:
        raise Error(f"{VARIABLE} is set, but no kernel of cubinet is usable: {error}") from None
    if drawback is None or allows_any_kernel():
        return None
    return f"{drawback}; {VARIABLE}=all uses them"
