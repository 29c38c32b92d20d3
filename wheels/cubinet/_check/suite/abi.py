"""The structs and enums of cubinet.h and cubinet_ops.h, for ctypes.

The suite calls the C API as a C program would, on any build of the library, and sets fields that
the package's bindings never set.
"""

from ctypes import (
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from typing import Any

BF16, FP16, FP8, FP32, INT32, INT64, MXFP4, INT4, UE8M0, NVFP4, MXFP8 = range(1, 12)
PER_BLOCK, PER_ROW, PER_TENSOR, PER_PROJECTION = range(4)
DENSE, OFFSETS, SEGMENTS, MASKED = range(4)
NO_EPILOGUE, SWIGLU, DGLU = range(3)
SOFTMAX, SIGMOID = range(2)
STACKED, INTERLEAVED, UNGATED = range(3)
SILU, GELU, GELU_TANH, RELU2, GPT_OSS, SITU = range(6)
ROW_MAJOR, GPTQ, GPTQ_V2, AWQ, NVFP4_MODELOPT, NVFP4_COMPRESSED_TENSORS = range(6)
NO_OVERLAP, PORTABLE = 1, 2


class Param(Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


_KINDS: dict[str, Any] = {
    "i": c_int32,
    "u": c_uint32,
    "l": c_int64,
    "f": c_float,
    "d": c_double,
    "z": c_size_t,
}
_KINDS |= {"p": c_void_p, "s": c_char_p, "strings": POINTER(c_char_p), "params": POINTER(Param)}


def _fields(members: str) -> list[tuple[str, Any]]:
    """`size`, then each member, written as name:kind."""
    pairs = (member.split(":") for member in f"size:z {members}".split())
    return [(name, _KINDS[kind]) for name, kind in pairs]


class Options(Structure):
    _fields_ = _fields("""
        name:s lock:s paths:strings path_count:z images:p image_count:z required:p required_count:z
        flags:u warn:p warn_user:p miss:p miss_user:p trust:s""")


class KernelInfo(Structure):
    _fields_ = _fields("""
        name:s implementation:s params:params param_count:z target:s symbol:s archive:s
        argument_sizes:p argument_count:z registers:u loaded:i read_seconds:d driver_seconds:d
        argument_types:p argument_flags:p""")


class Queue(Structure):
    _fields_ = _fields("stream:p device:i max_sms:i flags:u")


class GemmArgs(Structure):
    _fields_ = _fields("""
        type:i layout:i epilogue:i plan:i m:l n:l k:l
        a:p a_stride:l b:p b_stride:l b_group_stride:l d:p d_stride:l bias:p
        a_scale:p a_scale_row_stride:l a_scale_block_stride:l a_scale_group_stride:l b_scale:p
        groups:l index:p expected_rows:l saved:p saved_stride:l workspace:p workspace_size:z
        a_scaling:i b_scaling:i a_scale_type:i b_scale_type:i
        b_scale_row_stride:l b_scale_block_stride:l b_scale_group_stride:l
        d_type:i accumulate:i group_alignment:l a_type:i split_in_workspace:i""")


class Plan(Structure):
    _fields_ = _fields(
        "count:i blocks:i split:i paired:i kernel:p swapped:i rows:i columns:i helped_parts:i"
    )


class QuantizeArgs(Structure):
    _fields_ = _fields("""
        type:i swiglu:i rows:l columns:l x:p x_stride:l out:p out_stride:l
        scale:p scale_row_stride:l scale_block_stride:l""")


class RouteArgs(Structure):
    _fields_ = _fields("""
        type:i scoring:i tokens:l experts:l top_k:l logits:p logits_stride:l
        bias:p groups:l top_groups:l normalize:i scale:f ids:p weights:p
        padding:p hidden:l x:p x_stride:l gate:p scratch:p""")


class PermuteArgs(Structure):
    _fields_ = _fields("""
        type:i ids_type:i tokens:l hidden:l experts:l top_k:l x:p x_stride:l
        ids:p rows:p scale:p scale_row_stride:l scale_block_stride:l offsets:p positions:p""")


class CombineArgs(Structure):
    _fields_ = _fields("""
        type:i weights_type:i tokens:l hidden:l top_k:l rows:p rows_stride:l
        positions:p weights:p out:p out_stride:l row_count:l""")


class PackArgs(Structure):
    _fields_ = _fields("""
        type:i rows_type:i checkpoint:i gating:i experts:l n:l k:l group_size:l
        values:p scales:p zero_points:p packed:p packed_size:z global_scales:p""")


class MoeArgs(Structure):
    _fields_ = _fields("""
        type:i ids_type:i weights_type:i tokens:l hidden:l intermediate:l experts:l top_k:l
        x:p x_stride:l ids:p weights:p route:p gate_up:p down:p gate_up_scale:p down_scale:p
        out:p out_stride:l workspace:p workspace_size:z
        gating:i activation:i limit:f scaling:i scale_type:i rows_type:i group_size:i zero_points:i
        gate_up_bias:p down_bias:p expert_map:p mapped_experts:l
        block_size:i situ_beta:f situ_linear_beta:f
        x_type:i x_scale:p x_scaling:i x_scale_type:i
        x_scale_row_stride:l x_scale_block_stride:l""")
