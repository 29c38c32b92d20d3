"""Describes one GPU's share of a layer of experts, and checks the description against the layer.

vLLM and SGLang both keep a layer's weights as the parameters `w13_*` (gates and ups) and `w2_*`
(down).
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import torch

from cubinet._integrations.serving.decisions import Declined, decline_if
from cubinet._loader.operators import Layer, require_supported
from cubinet.torch._fakes import FP8
from cubinet.torch._layer import Activation
from cubinet.torch._packing import Checkpoint, Gating, Nvfp4Checkpoint

MATRICES = "w13_", "w2_"
WHOLE_ROW, WHOLE_MATRIX = -1, 0  # as the size of a group
_WIDE = torch.bfloat16, torch.float16
_TYPE_NAMES = {torch.bfloat16: "BF16", torch.float16: "FP16"}


def holds_experts(module: Any) -> bool:
    names = module._parameters
    return hasattr(module, "quant_method") and any(name.startswith(MATRICES) for name in names)


def wide_name_of(layer: Any) -> str:
    """The log's name for experts that are not quantised."""
    return _TYPE_NAMES.get(getattr(layer, "params_dtype", None), "other")


def side_of(block: Sequence[int] | None) -> int:
    """The size of a group in FP8 experts whose checkpoint names this block, or none."""
    if not block:
        return WHOLE_MATRIX
    decline_if(block[0] != block[1], f"the scales are for blocks of {block[0]}x{block[1]}")
    return block[0]


def check_int4(bits: int, reordered: bool) -> None:
    decline_if(bits != 4, f"the weights have {bits} bits")
    decline_if(reordered, "the groups are in activation order")


@dataclasses.dataclass(frozen=True)
class Weights:
    """A format, and what follows `w13_` and `w2_` in the names of its parameters."""

    format: Literal["16-bit", "FP8", "MXFP8", "MXFP4", "NVFP4", "INT4"]
    values: str = "weight"
    scales: str | None = None
    zero_points: str | None = None
    checkpoint: Checkpoint | Nvfp4Checkpoint = "compressed-tensors"
    group_size: int = WHOLE_ROW  # the columns that share a scale
    unused: tuple[str, ...] = ()  # parameters that the layer may have, and no kernel needs
    blank: tuple[str, ...] = ()  # those that it makes in case the checkpoint has them
    global_scales: str | None = None
    fp8_rows: bool = False  # the checkpoint was made for them, though its weights are not FP8
    # Each matrix's block of FP8 scales, if it spans several squares of `group_size`.
    oblong: tuple[tuple[int, ...], ...] = ()

    @property
    def is_packed(self) -> bool:
        return self.format not in ("16-bit", "FP8")

    @property
    def takes_fp16(self) -> bool:
        return self.format in ("16-bit", "NVFP4", "INT4") and not self.fp8_rows

    @property
    def block_size(self) -> int:
        return max(self.group_size, 0) if self.format == "FP8" else 0


# The layer scales each token as it comes, so it needs no static scales for them.
TENSOR_FP8 = Weights("FP8", scales="weight_scale", group_size=WHOLE_MATRIX, unused=("input_scale",))
MODELOPT_NVFP4 = Weights(
    "NVFP4",
    scales="weight_scale",
    checkpoint="modelopt",
    unused=("input_scale", "blockscale_swizzled"),
    global_scales="weight_scale_2",
)
COMPRESSED_NVFP4 = Weights(
    "NVFP4",
    "weight_packed",
    "weight_scale",
    unused=("input_global_scale",),
    global_scales="weight_global_scale",
)


@dataclasses.dataclass(frozen=True)
class Function:
    """What lies between an expert's two matrices."""

    activation: Activation = "silu"
    gating: Gating = "stacked"
    limit: float = 0.0
    situ_beta: float = 0.0
    situ_linear_beta: float = 0.0


@dataclasses.dataclass(frozen=True)
class Problem:
    """All that decides what one GPU's share of a layer computes."""

    weights: Weights
    function: Function
    bias: str | None  # what follows `w13_` and `w2_` in the biases' names
    dtype: torch.dtype
    experts: int
    top_k: int
    hidden: int
    intermediate: int
    scales_input: bool  # routing weights multiply the tokens, as in Llama 4, and not the results

    def __str__(self) -> str:
        sizes = f"{self.hidden} x {self.intermediate}"
        return f"{self.experts} {self.weights.format} experts of {sizes}"

    @property
    def keeps_fp8_tokens(self) -> bool:
        """Whether tokens with a scale for each 128 columns are not rounded again."""
        is_plain = self.function == Function("silu") and not self.bias
        return self.weights.block_size == 128 and is_plain and self.hidden % 128 == 0

    def check(self, layer: Any) -> None:
        """Declines unless the kernels take it, and the layer's parameters are as it says."""
        weights = self.weights
        decline_if(
            self.dtype not in _WIDE or (self.dtype != torch.bfloat16 and not weights.takes_fp16),
            f"{weights.format} experts do not take {self.dtype} tokens",
        )
        decline_if(
            self.scales_input and (self.top_k != 1 or self.bias),
            "routing weights scale the input of several experts, or of experts with biases",
        )
        self._check_limits()
        decline_if(
            weights.block_size and self.intermediate % weights.block_size,
            "a shard ends inside a block",
        )
        self._check_parameters(layer)

    def _check_limits(self) -> None:
        weights, wide = self.weights, _TYPE_NAMES[self.dtype]
        layer = Layer(
            type=wide if weights.format == "16-bit" else weights.format,
            hidden=self.hidden,
            intermediate=self.intermediate,
            experts=self.experts,
            top_k=self.top_k,
            gating=self.function.gating,
            limit=self.function.limit,
            block_size=weights.block_size,
        )
        if weights.format == "INT4":
            rows = "FP8" if weights.fp8_rows else wide
            layer = dataclasses.replace(layer, rows_type=rows, group_size=weights.group_size)
        try:
            require_supported(layer)
        except ValueError as error:
            rule = str(error).removeprefix("moe: ").partition(". ")[0]
            raise Declined(f"for cubinet's kernels, {rule}") from None

    def _check_parameters(self, layer: Any) -> None:
        held = {name: each for name, each in layer._parameters.items() if each is not None}
        gates = 1 if self.function.gating == "none" else 2
        sizes = (gates * self.intermediate, self.hidden), (self.hidden, self.intermediate)
        wholes, blocks = [(gates,), ()], self.weights.oblong or [(self.weights.block_size,) * 2] * 2
        for matrix, (n, k), whole, block in zip(MATRICES, sizes, wholes, blocks, strict=True):
            for suffix, (shape, dtypes) in self._arrays(n, k, whole, block).items():
                decline_if(matrix + suffix not in held, f"the layer has no {matrix}{suffix}")
                array = held.pop(matrix + suffix)
                shapes = [shape, ()] if shape == (1,) else [shape]
                fits = (
                    array.shape in [(self.experts, *each) for each in shapes]
                    and array.dtype in dtypes
                )
                decline_if(
                    not fits or not array.is_contiguous(),
                    f"{matrix}{suffix} has an unknown layout, {array.dtype} {list(array.shape)}",
                )
        for name in held:
            is_unused = name.partition("_")[2] in (*self.weights.unused, *self.weights.blank)
            decline_if(
                name.startswith(MATRICES) and not is_unused, f"the parameter {name} is unknown"
            )

    def _arrays(
        self, n: int, k: int, whole: tuple[int, ...], block: tuple[int, ...]
    ) -> dict[str, tuple[tuple[int, ...], tuple[Any, ...]]]:
        """The shape and the possible types of each array of an n x k matrix, by its suffix.

        `whole` is the shape of the scales that each cover all gates, ups or downs.
        """
        weights, words = self.weights, (torch.int32,)
        exponents = torch.uint8, torch.float8_e8m0fnu
        groups = k // weights.group_size if weights.group_size > 0 else 1
        arrays: list[Any]
        if weights.format == "16-bit":
            arrays = [((n, k), (self.dtype,))]
        elif weights.format == "FP8":
            scales = (n, 1) if weights.group_size == WHOLE_ROW else whole
            if weights.block_size:
                scales = -(-n // block[0]), -(-k // block[1])
            arrays = [((n, k), (FP8,)), (scales, (torch.float32, *exponents))]
        elif weights.format == "MXFP8":
            arrays = [((n, k), (FP8,)), ((n, k // 32), exponents)]
        elif weights.format == "NVFP4":
            arrays = [((n, k // 2), (torch.uint8,)), ((n, k // 16), (FP8,))]
            arrays.append((whole, (torch.float32,)))
        elif weights.format == "MXFP4":
            arrays = [((n, k // 2), (torch.uint8, torch.int8)), ((n, k // 32), exponents)]
        elif weights.checkpoint == "compressed-tensors":
            arrays = [((n, k // 8), words), ((n, groups), _WIDE), ((n // 8, groups), words)]
        else:
            values = (k, n // 8) if weights.checkpoint == "awq" else (k // 8, n)
            arrays = [(values, words), ((groups, n), _WIDE), ((groups, n // 8), words)]
        suffixes = (
            self.bias,
            weights.values,
            weights.scales,
            weights.zero_points or weights.global_scales,
        )
        arrays.insert(0, ((n,), (self.dtype, torch.float32, torch.bfloat16)))
        return {suffix: array for suffix, array in zip(suffixes, arrays, strict=False) if suffix}
