"""One layer of experts as a framework holds it, and how `moe` runs it.

vLLM and SGLang both keep a layer's weights as the parameters `w13_*` (gates and ups) and `w2_*`
(down). They move, offload and reload parameters by name, so those are looked up in every call.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from cubinet._integrations.serving.decisions import decline_if
from cubinet.torch import PackedExperts, moe, pack_int4, pack_mxfp4
from cubinet.torch._layer import Activation
from cubinet.torch._packing import Checkpoint, Gating

_MATRICES = "w13_", "w2_"


@dataclasses.dataclass(frozen=True)
class Weights:
    """A format, and what follows `w13_` and `w2_` in the names of its parameters."""

    format: Literal["16-bit", "FP8", "MXFP4", "INT4"]
    values: str = "weight"
    scales: str | None = None
    zero_points: str | None = None
    checkpoint: Checkpoint = "compressed-tensors"
    group_size: int = -1  # of INT4; -1 is a whole row
    unused: tuple[str, ...] = ()  # freed with the rest when the values are packed

    @property
    def is_packed(self) -> bool:
        return self.format in ("MXFP4", "INT4")


@dataclasses.dataclass(frozen=True)
class Function:
    """What lies between an expert's two matrices."""

    activation: Activation = "silu"
    gating: Gating = "stacked"
    limit: float = 0.0


def check_routing(experts: int, top_k: int) -> None:
    decline_if(experts > 4096, f"this GPU has {experts} experts, more than 4096")
    decline_if(top_k > 32, f"each token has {top_k} experts, more than 32")


def check_shard(weights: Weights, dtype: torch.dtype, hidden: int, intermediate: int) -> None:
    """Declines a layer that the tuned kernels do not run. The sizes are this GPU's."""
    wide = weights.format in ("16-bit", "INT4")
    allowed = (torch.bfloat16, torch.float16) if wide else (torch.bfloat16,)
    decline_if(dtype not in allowed, f"{weights.format} experts do not take {dtype} tokens")
    group = weights.group_size
    decline_if(
        group not in (-1, 32, 64) and group % 128,
        f"groups of {group} are not 32, 64 or a multiple of 128",
    )
    step = max(group, 32 if weights.is_packed else 16)
    for name, size, unit in ("hidden", hidden, max(step, 32)), ("intermediate", intermediate, step):
        decline_if(size % unit, f"the {name} size, {size}, is no multiple of {unit}")
        # Packing would take such a row's one scale for a group's, unlike the other matrix's.
        is_short = weights.format == "INT4" and group == -1 and size <= 64
        decline_if(is_short, f"the {name} size, {size}, is too small for one scale a row")


class Experts:
    def __init__(self, weights: Weights, function: Function, bias: str | None) -> None:
        """`bias` follows `w13_` and `w2_` in the names of the biases, if there are any."""
        self.weights = weights
        self.function = function
        self._values = [matrix + weights.values for matrix in _MATRICES]
        self._packings: list[tuple[int, ...]] = []
        scales = weights.scales if weights.format == "FP8" else None
        self._others = [
            suffix and matrix + suffix for suffix in (scales, bias) for matrix in _MATRICES
        ]

    def prepare(self, layer: Any, replace: Callable[[Any, str, Tensor | None], None]) -> None:
        """Brings loaded weights into the kernels' order. `replace` sets or drops a parameter.

        Each matrix is freed as soon as it is packed, so only one exists twice at any time.
        """
        weights = self.weights
        if not weights.is_packed:
            return
        self._packings = []
        gatings: tuple[Gating, Gating] = self.function.gating, "none"
        for matrix, gating in zip(_MATRICES, gatings, strict=True):
            packed = self._pack(layer, matrix, gating)
            self._packings.append(packed._packing)
            replace(layer, matrix + weights.values, packed.data)
            for suffix in (weights.scales, weights.zero_points, *weights.unused):
                if suffix and hasattr(layer, matrix + suffix):
                    replace(layer, matrix + suffix, None)

    def _pack(self, layer: Any, matrix: str, gating: Gating) -> PackedExperts:
        weights = self.weights
        values, scales, zero_points = (
            suffix and getattr(layer, matrix + suffix).data
            for suffix in (weights.values, weights.scales, weights.zero_points)
        )
        if weights.format == "MXFP4":
            return pack_mxfp4(values, scales, gating=gating)
        return pack_int4(values, scales, zero_points, gating=gating, checkpoint=weights.checkpoint)

    def run(
        self,
        layer: Any,
        x: Tensor,
        ids: Tensor,
        weights: Tensor,
        expert_map: Tensor | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        held = layer._parameters
        gate_up, down = held[self._values[0]], held[self._values[1]]
        if self._packings:
            gate_up = PackedExperts(gate_up, self._packings[0])
            down = PackedExperts(down, self._packings[1])
        gate_up_scale, down_scale, gate_up_bias, down_bias = [
            name and held[name] for name in self._others
        ]
        function = self.function
        return moe(
            x,
            ids.contiguous(),
            weights.contiguous(),
            gate_up,
            down,
            gate_up_scale,
            down_scale,
            gate_up_bias,
            down_bias,
            expert_map,
            function.activation,
            function.gating,
            function.limit,
            out=out,
        )


@functools.cache
def _overridden(method: type, overrides: type) -> type:
    # They are copied in, since an object's class can only change to one with the same first base.
    members = {name: value for name, value in vars(overrides).items() if name[0] != "_"}
    return type(method.__name__, (method,), members | {"__module__": overrides.__module__})


def take_over(method: Any, overrides: type, experts: Experts) -> None:
    """Gives a layer's quantisation method the members of `overrides`, and `experts` as `cubinet`.

    It keeps its class's name and bases, from which loaders tell how to read new weights into it.
    """
    method.__class__ = _overridden(method.__class__, overrides)
    method.cubinet = experts
