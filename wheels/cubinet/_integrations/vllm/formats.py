"""Reads the format of a layer's experts from the quantisation method that vLLM gave it.

Methods are known by their exact names, since a subclass may compute anything.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from cubinet._integrations.serving.decisions import Declined, decline_if
from cubinet._integrations.serving.problem import (
    COMPRESSED_NVFP4,
    MODELOPT_NVFP4,
    TENSOR_FP8,
    Weights,
    check_int4,
    side_of,
    wide_name_of,
)


def _unquantized(layer: Any, method: Any) -> Weights:
    return Weights("16-bit")


def _blocks_of(method: Any) -> Any:
    """vLLM may split the checkpoint's blocks where a shard would end inside one."""
    return getattr(method, "moe_block_shape", None) or method.weight_block_size


def _fp8(layer: Any, method: Any) -> Weights:
    side = side_of(_blocks_of(method))
    return Weights("FP8", scales="weight_scale_inv", group_size=side) if side else TENSOR_FP8


def _compressed_fp8(layer: Any, method: Any) -> Weights:
    if method.weight_quant.strategy == "channel":
        return Weights("FP8", scales="weight_scale")
    side = side_of(_blocks_of(method))
    return Weights("FP8", scales="weight_scale", group_size=side) if side else TENSOR_FP8


def _mxfp8(layer: Any, method: Any) -> Weights:
    return Weights("MXFP8", scales="weight_scale")


def _nvfp4(weights: Weights, layer: Any, method: Any) -> Weights:
    decline_if(
        not method.use_a16 and method.nvfp4_backend.name not in ("MARLIN", "HUMMING"),
        "vLLM would quantise tokens to four bits",
    )
    return weights


def _mxfp4(layer: Any, method: Any) -> Weights:
    # One method's kernels have gpt-oss's activation built in, and the other's expect stacked gates.
    decline_if(
        (method.weight_dtype == "gpt_oss_mxfp4") != (layer.activation.value == "swigluoai"),
        f"{type(method).__name__} has the activation {layer.activation.value}",
    )
    _check_mxfp4_tokens(method)
    return Weights("MXFP4", scales="weight_scale")


def _check_mxfp4_tokens(method: Any) -> None:
    kernels = getattr(getattr(method, "experts_cls", None), "__name__", None)
    decline_if(kernels == "CutlassExpertsMxfp4", "vLLM would quantise tokens to four bits")


def _compressed_mxfp4(layer: Any, method: Any) -> Weights:
    _check_mxfp4_tokens(method)
    return Weights("MXFP4", "weight_packed", "weight_scale")


def _compressed_int4(layer: Any, method: Any) -> Weights:
    scheme = method.weight_quant
    check_int4(scheme.num_bits, scheme.actorder in ("group", "dynamic"))
    decline_if(method.input_quant is not None, "tokens are quantised too")
    return Weights(
        "INT4",
        "weight_packed",
        "weight_scale",
        None if scheme.symmetric else "weight_zero_point",
        # Transposed as it loads, it has GPTQ's second layout.
        "gptq_v2" if layer.w13_weight_packed.is_transposed else "compressed-tensors",
        -1 if scheme.strategy == "channel" else scheme.group_size,
        ("weight_g_idx", "g_idx_sort_indices", "weight_shape"),
    )


def _compressed_int4_fp8(layer: Any, method: Any) -> Weights:
    scheme = method.weight_quant
    check_int4(scheme.num_bits, scheme.actorder in ("group", "dynamic"))
    decline_if(not scheme.symmetric, "FP8 rows take no zero points")
    return Weights(
        "INT4",
        "weight_packed",
        "weight_scale",
        group_size=scheme.group_size,
        unused=("weight_shape",),
        fp8_rows=True,
    )


def _gptq(layer: Any, method: Any) -> Weights:
    config = method.quant_config
    check_int4(config.quant_type.size_bits, config.desc_act)
    decline_if(not config.is_sym, "GPTQ's zero points are not symmetric")
    unused = "qzeros", "g_idx", "g_idx_sort_indices"
    return Weights("INT4", "qweight", "scales", None, "gptq", config.group_size, unused, ("bias",))


def _awq(layer: Any, method: Any) -> Weights:
    config = method.quant_config
    decline_if(not config.zero_point, "AWQ has no zero points")
    return Weights("INT4", "qweight", "scales", "qzeros", "awq", config.group_size, (), ("bias",))


_METHODS: dict[str, tuple[str, Callable[[Any, Any], Weights]]] = {
    "UnquantizedFusedMoEMethod": ("", _unquantized),
    "Fp8MoEMethod": ("FP8", _fp8),
    "CompressedTensorsW8A8Fp8MoEMethod": ("FP8", _compressed_fp8),
    "ModelOptFp8MoEMethod": ("FP8", lambda layer, method: TENSOR_FP8),
    "ModelOptMxFp8FusedMoE": ("MXFP8", _mxfp8),
    "CompressedTensorsW8A8Mxfp8MoEMethod": ("MXFP8", _mxfp8),
    "ModelOptNvFp4FusedMoE": ("NVFP4", partial(_nvfp4, MODELOPT_NVFP4)),
    "CompressedTensorsW4A4Nvfp4MoEMethod": ("NVFP4", partial(_nvfp4, COMPRESSED_NVFP4)),
    "CompressedTensorsW4A8Fp8MoEMethod": ("INT4", _compressed_int4_fp8),
    "Mxfp4MoEMethod": ("MXFP4", _mxfp4),
    "MarlinMxfp4MoEMethod": ("MXFP4", _mxfp4),
    "GptOssMxfp4MoEMethod": ("MXFP4", _mxfp4),
    "PackedMxfp4MoEMethod": ("MXFP4", _compressed_mxfp4),
    "CompressedTensorsW4A4Mxfp4MoEMethod": ("MXFP4", _compressed_mxfp4),
    "CompressedTensorsWNA16MoEMethod": ("INT4", _compressed_int4),
    "CompressedTensorsWNA16MarlinMoEMethod": ("INT4", _compressed_int4),
    "AutoGPTQMoEMethod": ("INT4", _gptq),
    "AutoAWQMoEMethod": ("INT4", _awq),
}


def name_of(layer: Any) -> str:
    """For the log."""
    name, _ = _METHODS.get(type(layer.quant_method).__name__, ("other", None))
    return name or wide_name_of(layer)


def weights_of(layer: Any) -> Weights:
    method = layer.quant_method
    name = type(method).__name__
    if name not in _METHODS:
        raise Declined(f"{name} is unknown")
    return _METHODS[name][1](layer, method)
