"""Reads where a tensor lies, by the DLPack protocol."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

_CUDA, _CUDA_HOST, _CUDA_MANAGED = 2, 3, 13
_LEGACY_STREAM = 1  # DLPack's name for stream 0
_TYPES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    5: "complex{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
    14: "float8_e8m0fnu",
    17: "float4_e2m1fn_x2",
}

_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("dtype", c_uint32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Memory(NamedTuple):
    address: int
    contiguous: bool
    dtype: str  # as PyTorch names it
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements; empty if the owner gives none


def is_reachable(tensor: Any, device: int) -> bool:
    kind, ordinal = tensor.__dlpack_device__()
    return kind in (_CUDA_HOST, _CUDA_MANAGED) or (kind, ordinal) == (_CUDA, device)


def memory_of(tensor: Any, stream: int) -> Memory:
    """The tensor's owner makes `stream` wait for whatever is still writing it."""
    if tensor.__dlpack_device__()[0] == _CUDA_HOST:
        capsule = tensor.__dlpack__()
    else:
        capsule = tensor.__dlpack__(stream=stream or _LEGACY_STREAM)
    # The capsule is only read, so it still releases the tensor when it goes.
    described = Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    code, bits = described.dtype & 0xFF, described.dtype >> 8 & 0xFF
    return Memory(
        described.data + described.byte_offset,
        _is_contiguous(described),
        _TYPES.get(code, f"type{code}_{{}}").format(bits),
        tuple(described.shape[: described.ndim]),
        tuple(described.strides[: described.ndim]) if described.strides else (),
    )


def _is_contiguous(tensor: Tensor) -> bool:
    shape = tensor.shape[: tensor.ndim]
    if not tensor.strides or 0 in shape:
        return True
    packed = 1
    for axis in reversed(range(tensor.ndim)):
        if shape[axis] > 1 and tensor.strides[axis] != packed:
            return False
        packed *= shape[axis]
    return True
