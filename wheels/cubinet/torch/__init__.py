"""The shipped operators for PyTorch, here and as `torch.ops.cubinet`. They have no gradients."""

import operator

import torch

from cubinet import _native
from cubinet._loader import operators as _operators
from cubinet._loader.arguments import Device as _Device
from cubinet._loader.arguments import ordinal_of as _ordinal_of
from cubinet.torch._gemm import gemm, gemm_fp8, grouped_gemm, grouped_gemm_fp8, linear_fp8
from cubinet.torch._layer import moe
from cubinet.torch._packing import PackedExperts, pack_int4, pack_mxfp4, pack_mxfp8, pack_nvfp4
from cubinet.torch._steps import moe_combine, moe_gate, moe_permute, moe_route, quantize_fp8

__all__ = [
    "PackedExperts",
    "gemm",
    "gemm_fp8",
    "grouped_gemm",
    "grouped_gemm_fp8",
    "linear_fp8",
    "moe",
    "moe_combine",
    "moe_gate",
    "moe_permute",
    "moe_route",
    "pack_int4",
    "pack_mxfp4",
    "pack_mxfp8",
    "pack_nvfp4",
    "preload",
    "quantize_fp8",
    "set_max_sms",
]


def preload(device: _Device | None = None) -> None:
    """Loads every kernel now, not on first use. Raises `cubinet.Error` if none is usable."""
    if device is None or str(device) == "cuda":
        device = torch.cuda.current_device()
    _operators.preload(_ordinal_of(device), on_torch_stream=True)


def set_max_sms(count: int) -> None:
    """Keeps each later kernel of this process to `count` SMs. 0 lifts the limit."""
    if not 0 <= operator.index(count) < 1 << 31:
        raise ValueError(f"{count} is no count of SMs. Give a positive number, or 0 for all.")
    _native.set_max_sms(count)
