"""Runs a framework's layer of experts on `moe`.

The frameworks move, offload and reload parameters by name, so those are looked up in every call.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from cubinet._integrations.serving.problem import MATRICES, Problem
from cubinet.torch import PackedExperts, moe, pack_int4, pack_mxfp4, pack_mxfp8, pack_nvfp4
from cubinet.torch._fakes import FP8
from cubinet.torch._packing import Checkpoint, Gating, Nvfp4Checkpoint

# Gives a layer's parameter, by name, a new value.
Replace = Callable[[Any, str, Tensor], None]
# Gets the name of a packed parameter, and those of the others that it now stands for.
Release = Callable[[Any, str, list[str]], None]


class Experts:
    """Runs a layer that was taken. A quantisation method holds it as `cubinet`."""

    def __init__(self, problem: Problem, replace: Replace, release: Release) -> None:
        self.problem, weights = problem, problem.weights
        self._replace, self._release = replace, release
        self._values = [matrix + weights.values for matrix in MATRICES]
        self._packings: list[tuple[int, ...]] = []
        scales = weights.scales if weights.format == "FP8" else None
        own = "cubinet_" if weights.oblong else ""  # see _square_scales
        self._scales = [scales and own + matrix + scales for matrix in MATRICES]
        self._biases = [problem.bias and matrix + problem.bias for matrix in MATRICES]

    def prepare(self, layer: Any) -> None:
        """Brings loaded weights into the kernels' order. Only one matrix exists twice at a time."""
        problem, weights = self.problem, self.problem.weights
        for name in filter(None, self._biases):
            if (bias := getattr(layer, name)).dtype != problem.dtype:
                self._replace(layer, name, bias.data.to(problem.dtype))
        if weights.oblong:
            self._square_scales(layer)
        if not weights.is_packed:
            return
        self._packings = []
        gatings: tuple[Gating, Gating] = problem.function.gating, "none"
        for matrix, gating in zip(MATRICES, gatings, strict=True):
            packed = self._pack(layer, matrix, gating)
            self._packings.append(packed._packing)
            self._replace(layer, matrix + weights.values, packed.data)
            suffixes = weights.scales, weights.zero_points, weights.global_scales, *weights.unused
            names = [matrix + suffix for suffix in suffixes if suffix]
            held = [name for name in names if layer._parameters.get(name) is not None]
            self._release(layer, matrix + weights.values, held)

    def _square_scales(self, layer: Any) -> None:
        """The loaded scales stay for updates. These are parameters too, so balancers move them."""
        weights, side = self.problem.weights, self.problem.weights.block_size
        names = filter(None, self._scales)
        for matrix, name, (rows, columns) in zip(MATRICES, names, weights.oblong, strict=True):
            _, n, k = getattr(layer, matrix + weights.values).shape
            scales = getattr(layer, f"{matrix}{weights.scales}").data
            scales = scales.repeat_interleave(rows // side, 1)
            scales = scales.repeat_interleave(columns // side, 2)[:, : n // side, : k // side]
            if hasattr(layer, name):  # CUDA graphs hold its address
                getattr(layer, name).data.copy_(scales)
            else:
                setattr(layer, name, torch.nn.Parameter(scales.contiguous(), False))

    def _pack(self, layer: Any, matrix: str, gating: Gating) -> PackedExperts:
        weights = self.problem.weights
        values = getattr(layer, f"{matrix}{weights.values}").data
        scales = getattr(layer, f"{matrix}{weights.scales}").data
        if weights.format == "MXFP4":
            return pack_mxfp4(values, scales, gating=gating)
        if weights.format == "MXFP8":
            return pack_mxfp8(values, scales, gating=gating)
        rows = FP8 if weights.fp8_rows else self.problem.dtype
        if weights.format == "NVFP4":
            factors = getattr(layer, f"{matrix}{weights.global_scales}").data
            maker = cast(Nvfp4Checkpoint, weights.checkpoint)
            return pack_nvfp4(values, scales, factors, gating=gating, checkpoint=maker, rows=rows)
        zeros = getattr(layer, matrix + weights.zero_points).data if weights.zero_points else None
        scales, layout = scales.to(self.problem.dtype), cast(Checkpoint, weights.checkpoint)
        return pack_int4(values, scales, zeros, gating=gating, checkpoint=layout, rows=rows)

    def run(
        self,
        layer: Any,
        x: Tensor,
        ids: Tensor,
        weights: Tensor,
        expert_map: Tensor | None = None,
        out: Tensor | None = None,
        x_scale: Tensor | None = None,
    ) -> Tensor:
        held = layer._parameters
        gate_up, down = held[self._values[0]], held[self._values[1]]
        if self._packings:
            gate_up = PackedExperts(gate_up, self._packings[0])
            down = PackedExperts(down, self._packings[1])
        gate_up_scale, down_scale, gate_up_bias, down_bias = [
            name and held[name] for name in self._scales + self._biases
        ]
        function = self.problem.function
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
            x_scale=x_scale,
            situ_beta=function.situ_beta,
            situ_linear_beta=function.situ_linear_beta,
            out=out,
        )


def scale_input(x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Moves the weight of each token's one expert from the result to the token."""
    return x * weights.to(x.dtype), torch.ones_like(weights)


def drop(layer: Any, packed: str, names: list[str]) -> None:
    """The simplest `Release`."""
    for name in names:
        setattr(layer, name, None)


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
