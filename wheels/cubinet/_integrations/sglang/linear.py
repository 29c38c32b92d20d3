"""Dense FP8 layers with 128x128 blocks. SGLang converts and updates their weights as before."""

from typing import Any

import torch
from torch import Tensor

from cubinet._integrations.serving import probes
from cubinet._integrations.serving.comparison import Plan, duplicate, samples
from cubinet._integrations.serving.decisions import decline_if
from cubinet._integrations.serving.linear import check_blocks, check_linear
from cubinet._integrations.serving.linear import kind_of as kind_of
from cubinet.torch import gemm_fp8, linear_fp8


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
        result = linear_fp8(rows, weight, weight_scale, bias)
    else:
        result = gemm_fp8(rows, input_scale, weight, weight_scale, bias)
    return result.view(*input.shape[:-1], weight.shape[0])


def plan(layer: Any, model: Any) -> Plan:
    from sglang.srt.layers.quantization import fp8_utils

    method, backend = layer.quant_method, fp8_utils.get_fp8_gemm_runner_backend()
    name = type(getattr(layer, "scheme", None) or method).__name__
    decline_if(name != "Fp8LinearMethod", f"{name} is unknown")
    decline_if(method.use_mxfp8, "the format is MXFP8")
    check_blocks(method.weight_block_size)
    decline_if(not backend.is_auto(), f"the FP8 GEMM backend is set to {backend.value}")
    decline_if(method.use_marlin, "SGLang chose Marlin, which does not quantise tokens")
    decline_if(
        getattr(method.quant_config, "scale_fmt", None) == "ue8m0"
        or getattr(layer.weight_scale_inv, "format_ue8m0", False),
        "SGLang would round tokens' scales to powers of two",
    )
    decline_if(not callable(method.w8a8_block_fp8_linear), "SGLang chose no kernel for blocks")
    probes.check_arguments(method.apply, ("layer", "x", "bias"))
    check_linear(layer.weight.shape, layer.orig_dtype)

    def copy() -> Any:
        copied = duplicate(layer, method)
        # DeepGEMM would first compile for every number of tokens, which takes minutes.
        copied.quant_method.w8a8_block_fp8_linear = fp8_utils.triton_w8a8_block_fp8_linear
        return copied

    n, k = layer.weight.shape
    return Plan(f"an FP8 linear layer of {n} x {k}", f"{name} {n} {k}", _take, copy, _results)


def _take(layer: Any) -> None:
    layer.quant_method.w8a8_block_fp8_linear = block_fp8_linear


def _results(layer: Any) -> list[Tensor]:
    method, weight = layer.quant_method, layer.weight
    method.process_weights_after_loading(layer)
    return [method.apply(layer, x) for x in samples(weight.shape[1], torch.bfloat16, weight.device)]
