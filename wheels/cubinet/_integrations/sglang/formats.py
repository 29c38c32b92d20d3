"""Reads the format of a layer's experts from the quantisation method or scheme that SGLang gave it.

They are known by their exact names, since a subclass may compute anything.
"""

import math
from collections.abc import Callable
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


def _fp8(method: Any) -> Weights:
    decline_if(method.use_mxfp8 or method.is_fp4_expert, "the format is not E4M3 in blocks")
    if not method.weight_block_size:
        return TENSOR_FP8
    # SGLang narrows each matrix's blocks on one side, where a shard would end inside one.
    of_down = getattr(method, "w2_weight_block_size", None) or method.weight_block_size
    blocks = tuple(method.weight_block_size), tuple(of_down)
    sides = {*blocks[0], *blocks[1]}
    oblong = blocks if len(sides) > 1 else ()
    return Weights("FP8", scales="weight_scale_inv", group_size=math.gcd(*sides), oblong=oblong)


def _compressed_fp8(scheme: Any) -> Weights:
    if scheme.weight_quant.strategy == "channel":
        return Weights("FP8", scales="weight_scale")
    side = side_of(scheme.weight_block_size)
    return Weights("FP8", scales="weight_scale", group_size=side) if side else TENSOR_FP8


def _compressed_int4(scheme: Any) -> Weights:
    check_int4(scheme.num_bits, scheme.actorder in ("group", "dynamic"))
    decline_if(not scheme.sym, "SGLang does not transpose zero points as it does the scales")
    return Weights(
        "INT4",
        "weight_packed",
        "weight_scale",
        None,
        "gptq_v2",  # SGLang transposes the arrays as it loads them
        scheme.group_size,
        ("weight_g_idx", "g_idx_sort_indices", "weight_shape"),
    )


def _gptq(scheme: Any) -> Weights:
    config = scheme.quant_config
    check_int4(config.weight_bits, config.desc_act)
    decline_if(not config.is_sym, "GPTQ's zero points are not symmetric")
    unused = "qzeros", "g_idx", "g_idx_sort_indices"
    return Weights("INT4", "qweight", "scales", None, "gptq", config.group_size, unused)


def _awq(scheme: Any) -> Weights:
    config = scheme.quant_config
    decline_if(not config.zero_point, "AWQ has no zero points")
    return Weights("INT4", "qweight", "scales", "qzeros", "awq", config.group_size)


_FORMATS: dict[str, tuple[str, Callable[[Any], Weights]]] = {
    "UnquantizedFusedMoEMethod": ("", lambda _: Weights("16-bit")),
    "Fp8MoEMethod": ("FP8", _fp8),
    "CompressedTensorsW8A8Fp8MoE": ("FP8", _compressed_fp8),
    "ModelOptFp8MoEMethod": ("FP8", lambda _: TENSOR_FP8),
    "ModelOptNvFp4FusedMoEMethod": ("NVFP4", lambda _: MODELOPT_NVFP4),
    "CompressedTensorsW4A16Nvfp4MoE": ("NVFP4", lambda _: COMPRESSED_NVFP4),
    "Mxfp4MoEMethod": ("MXFP4", lambda _: Weights("MXFP4", scales="weight_scale")),
    "CompressedTensorsWNA16MoE": ("INT4", _compressed_int4),
    "CompressedTensorsWNA16TritonMoE": ("INT4", _compressed_int4),
    "GPTQMarlinMoEScheme": ("INT4", _gptq),
    "AWQMoEScheme": ("INT4", _awq),
}
# These only pass each call on to the layer's scheme.
_WITH_SCHEMES = "CompressedTensorsFusedMoEMethod", "GPTQMarlinMoEMethod", "AWQMoEMethod"


def owner_of_format(layer: Any) -> Any:
    method = layer.quant_method
    return getattr(layer, "scheme", method) if type(method).__name__ in _WITH_SCHEMES else method


def name_of(layer: Any) -> str:
    """For the log."""
    name, _ = _FORMATS.get(type(owner_of_format(layer)).__name__, ("other", None))
    return name or wide_name_of(layer)


def weights_of(layer: Any) -> Weights:
    owner = owner_of_format(layer)
    name = type(owner).__name__
    if name not in _FORMATS:
        raise Declined(f"{name} is unknown")
    return _FORMATS[name][1](owner)
