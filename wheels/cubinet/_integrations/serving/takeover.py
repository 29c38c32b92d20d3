"""Takes a model's layers over. Nothing is changed until every layer has been probed and checked."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch

from cubinet._integrations.serving.comparison import Comparisons, Plan
from cubinet._integrations.serving.decisions import Decisions, reason_for


class Layers(Protocol):
    """One framework's experts, or its linear layers."""

    def kind_of(self, module: Any) -> str | None:
        """The layer's name in the log, or None for other modules. It must not raise."""

    def plan(self, module: Any, model: Any) -> Plan:
        """Raises to leave the layer with the framework."""


def take_layers(
    model: torch.nn.Module,
    layers: Sequence[Layers],
    obstacle: str | None,
    comparisons: Comparisons | None = None,
    peers: Any = None,
) -> Decisions:
    """`obstacle` leaves every layer. `peers` is the process group that must decide alike."""
    found = [
        (kind, module, each)
        for module in model.modules()
        for each in layers
        if (kind := each.kind_of(module))
    ]
    outcomes = [obstacle or _plan(each, module, model, comparisons) for _, module, each in found]
    if peers is not None:
        outcomes = _agreed(outcomes, peers)

    decisions = Decisions()
    for (kind, module, _), outcome in zip(found, outcomes, strict=True):
        if isinstance(outcome, str):
            decisions.left[kind, outcome] += 1
        else:
            outcome.take(module)
            decisions.taken[kind] += 1
    return decisions


def _plan(layers: Layers, module: Any, model: Any, comparisons: Comparisons | None) -> Plan | str:
    try:
        plan = layers.plan(module, model)
        if comparisons:
            comparisons.check(plan)
    except Exception as error:
        return reason_for(error)
    return plan


def _agreed(outcomes: list[Plan | str], peers: Any) -> list[Plan | str]:
    """Ranks that send each other tokens or experts must hold them in one format."""
    everyones: list[Any] = [None] * torch.distributed.get_world_size(peers)
    reasons = [each if isinstance(each, str) else None for each in outcomes]
    torch.distributed.all_gather_object(everyones, reasons, peers)
    return [
        own or next((f"on another rank, {each}" for each in theirs if each), outcome)
        for outcome, own, *theirs in zip(outcomes, reasons, *everyones, strict=True)
    ]
