"""Dense FP8 layers with 128x128 blocks, as one of vLLM's linear kernels."""

from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.kernels.linear.scaled_mm.BlockScaledMMLinearKernel import (
    Fp8BlockScaledMMLinearKernel,
)
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.utils import replace_parameter

from cubinet._integrations.serving.decisions import decline_if
from cubinet._integrations.serving.linear import check_blocks, check_linear
from cubinet._integrations.vllm import versions
from cubinet.torch import gemm_fp8, quantize_fp8


def _quantize(x: Tensor, *_static_scales: None, **_options: object) -> tuple[Tensor, Tensor]:
    """This is faster than vLLM's own, even where vLLM would fuse that into the norm before it."""
    return quantize_fp8(x)


class CubinetFp8BlockKernel(Fp8BlockScaledMMLinearKernel):  # type: ignore[misc]
    def __init__(self, stock: Any) -> None:
        super().__init__(stock.config)
        self.quant_fp8 = _quantize
        self._input_key = versions.quantized_input_of(stock)

    @classmethod
    def is_supported(cls, compute_capability: int | None = None) -> tuple[bool, None]:
        return True, None

    def input_quant_key(self) -> Any:
        return self._input_key

    def process_weights_after_loading(self, layer: torch.nn.Module) -> None:
        super().process_weights_after_loading(layer)
        for name in "weight_scale", "weight_scale_inv":
            scale = getattr(layer, name, None)
            if scale is not None and scale.dtype != torch.float32:
                replace_parameter(layer, name, scale.float())

    def apply_block_scaled_mm(self, A: Tensor, B: Tensor, As: Tensor, Bs: Tensor) -> Tensor:
        return gemm_fp8(A, As, B, Bs)


def _owner_of_kernel(layer: Any) -> Any:
    """compressed-tensors keeps it in the layer's scheme."""
    return getattr(layer, "scheme", None) or layer.quant_method


def kind_of(module: Any) -> str | None:
    is_fp8 = isinstance(module, LinearBase) and hasattr(_owner_of_kernel(module), "fp8_linear")
    return "FP8 linear" if is_fp8 else None


def take(layer: Any, config: Any) -> None:
    owner = _owner_of_kernel(layer)
    stock, name = owner.fp8_linear, type(owner).__name__
    decline_if(name not in ("Fp8LinearMethod", "CompressedTensorsW8A8Fp8"), f"{name} is unknown")
    check_blocks(getattr(layer, "weight_block_size", None))
    backend = versions.linear_backend_of(config)
    decline_if(backend != "auto", f"the linear backend is set to {backend}")
    decline_if(
        not isinstance(stock, Fp8BlockScaledMMLinearKernel),
        f"vLLM chose {type(stock).__name__}, which quantises tokens differently",
    )
    tokens = stock.config.activation_quant_key.scale
    decline_if(
        tokens.static or tuple(tokens.group_shape) != (1, 128), "tokens' scales are not 1x128"
    )
    decline_if(getattr(layer, "is_bmm", False), "attention multiplies by the weights itself")
    check_linear(layer.weight.shape, stock.config.out_dtype)
    owner.fp8_linear = CubinetFp8BlockKernel(stock)
