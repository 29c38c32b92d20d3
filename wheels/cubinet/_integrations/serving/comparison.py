"""Compares cubinet's result for a layer with the framework's own, and remembers the verdict."""

import contextlib
import copy
import hashlib
import json
import logging
import math
import types
from collections import OrderedDict
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cubinet._integrations.serving import always_compares
from cubinet._integrations.serving.decisions import Declined, decline_if

# Of the difference's norm, relative to that of the result. Kernels that each round tokens and
# activations to FP8 in their own way differ by up to 0.08, and a wrong layout gives more than 0.5.
QUANTIZED_BOUND = 0.12
WIDE_BOUND = 0.03


class Plan(NamedTuple):
    """How one layer would be taken. Making a plan changes nothing."""

    name: str  # for the log
    key: str  # the same for all layers of one kind and shape
    take: Callable[[Any], None]  # of the layer, or of a copy
    copy: Callable[[], Any]
    results: Callable[[Any], list[Tensor]]  # converts a copy's weights, and runs `samples` on it
    is_quantized: bool = True


def samples(hidden: int, dtype: torch.dtype, device: torch.device) -> Iterator[Tensor]:
    """A few tokens, and then many that are large enough to reach an activation's limit."""
    seeded = torch.Generator("cpu").manual_seed(0)
    for tokens, size in (4, 1), (64, 4):
        x = torch.randn(tokens, hidden, generator=seeded, dtype=torch.float32, device="cpu")
        yield (x * size).to(device, dtype)


def sample_logits(tokens: int, experts: int, favourite: int, device: torch.device) -> Tensor:
    """A router's, with no ties. Every token chooses `favourite`, which this GPU should hold."""
    seeded = torch.Generator("cpu").manual_seed(0)
    ranks = torch.rand(tokens, experts, generator=seeded, dtype=torch.float32, device="cpu")
    ranks[:, favourite] = 1
    return ((ranks.argsort(1).argsort(1) - experts) / 8).to(device, torch.float32)


def duplicate(root: Any, *parts: Any) -> Any:
    """Copies `root`, its `parts` and their parameters. All else is shared with the original."""
    copies = {id(each): copy.copy(each) for each in (root, *parts) if each is not None}
    shells = list(copies.values())

    def copied(value: Any) -> Any:
        if isinstance(value, torch.nn.Parameter) and id(value) not in copies:
            copies[id(value)] = torch.nn.Parameter(value.data.clone(), requires_grad=False)
            vars(copies[id(value)]).update(vars(value))
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, copied(value.__self__))
        if type(value) in (dict, OrderedDict):
            return type(value)((key, copied(each)) for key, each in value.items())
        return copy.copy(value) if type(value) in (list, set) else copies.get(id(value), value)

    for shell in shells:
        attributes = getattr(shell, "__dict__", {})
        attributes.update(copied(attributes))
    return copies[id(root)]


def distance(plan: Plan) -> float:
    """Only one copy of the layer exists at any time."""
    try:
        theirs = plan.results(plan.copy())
    except Exception as error:
        cause = f"{type(error).__name__}: " + str(error).partition("\n")[0]
        raise Declined(f"its own kernels gave no result to compare with: {cause}") from error
    taken = plan.copy()
    plan.take(taken)
    distances = [
        float((ours.double() - own.double()).norm() / own.double().norm())
        for ours, own in zip(plan.results(taken), theirs, strict=True)
    ]
    decline_if(not all(map(math.isfinite, distances)), "the results to compare are 0 or not finite")
    return max(distances)


class Comparisons:
    """Those of one model. The framework's cache keeps them, so that a recording holds them too."""

    def __init__(self, context: str, cache: Path, logger: logging.Logger) -> None:
        """`context` names all that a verdict depends on, but for cubinet and the layer."""
        self._context = f"cubinet {version('cubinet')}, {context}"
        self._folder = cache / "cubinet"
        self._logger = logger
        self._outcomes: dict[str, float | Exception] = {}

    def check(self, plan: Plan) -> None:
        if plan.key not in self._outcomes:
            try:
                self._outcomes[plan.key] = self._distance(plan)
            except Exception as error:
                self._outcomes[plan.key] = error
        outcome = self._outcomes[plan.key]
        if isinstance(outcome, Exception):
            raise outcome
        bound = QUANTIZED_BOUND if plan.is_quantized else WIDE_BOUND
        decline_if(outcome > bound, f"cubinet's result differs from its own by {outcome:.0%}")

    def _distance(self, plan: Plan) -> float:
        key = f"{self._context}: {plan.key}"
        path = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        if not always_compares():
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                return float(json.loads(path.read_text())["distance"])
        with torch.no_grad():
            found = distance(plan)
        self._logger.info("cubinet: compared %s; the results differ by %.4f", plan.name, found)
        # A file that another rank has half written is no JSON, so it is compared again.
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"layer": key, "distance": found}))
        return found
