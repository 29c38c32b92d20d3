"""Dense FP8 layers with 128x128 blocks."""

from typing import Any

from sglang.srt.layers.quantization.fp8 import Fp8LinearMethod
from sglang.srt.layers.quantization.fp8_utils import get_fp8_gemm_runner_backend
from torch import Tensor

from cubinet._integrations.serving.decisions import decline_if
from cubinet._integrations.serving.linear import check_blocks, check_linear
from cubinet.torch import gemm_fp8, quantize_fp8


def block_fp8_linear(
    input: Tensor,
    weight: Tensor,
    block_size: list[int],
    weight_scale: Tensor,
    input_scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """With `input_scale`, the layer before has quantised the tokens."""
    rows = input.reshape(-1, input.shape[-1])
    if input_scale is None:
        rows, input_scale = quantize_fp8(rows)
    result = gemm_fp8(rows, input_scale, weight, weight_scale, bias)
    return result.view(*input.shape[:-1], weight.shape[0])


def kind_of(module: Any) -> str | None:
    is_fp8 = isinstance(getattr(module, "quant_method", None), Fp8LinearMethod)
    return "FP8 linear" if is_fp8 else None


def take(layer: Any) -> None:
    method, backend = layer.quant_method, get_fp8_gemm_runner_backend()
    decline_if(type(method) is not Fp8LinearMethod, f"{type(method).__name__} is unknown")
    decline_if(method.use_mxfp8, "the format is MXFP8")
    check_blocks(method.weight_block_size)
    decline_if(not backend.is_auto(), f"the FP8 GEMM backend is set to {backend.value}")
    decline_if(method.use_marlin, "SGLang chose Marlin, which does not quantise tokens")
    decline_if(
        getattr(method.quant_config, "scale_fmt", None) == "ue8m0"
        or getattr(layer.weight_scale_inv, "format_ue8m0", False),
        "SGLang would round tokens' scales to powers of two",
    )
    check_linear(layer.weight.shape, layer.orig_dtype)
    method.w8a8_block_fp8_linear = block_fp8_linear
