"""Turns Python values into the bytes of kernel arguments."""

import struct
import sys
from collections.abc import Sequence
from typing import Any

from cubinet import _dlpack

_FLOATS = {4: "f", 8: "d"}


def _is_from(module: str, kind: str, value: object) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


def stream_of(stream: Any, arguments: Sequence[object], device: int) -> int:
    """The handle of `stream`, or of the current one of the first PyTorch or CuPy argument."""
    if isinstance(stream, int):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if hasattr(stream, "cuda_stream"):
        return int(stream.cuda_stream)
    if stream is not None:
        raise TypeError(f"stream is a {type(stream).__name__}; give a CUDA stream or its handle")
    value: Any
    for value in arguments:
        if _is_from("torch", "Tensor", value) and value.is_cuda:
            return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)
        if _is_from("cupy", "ndarray", value):
            return int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)
    return 0


def _address_of(tensor: Any, device: int, stream: int) -> int:
    if not _dlpack.is_reachable(tensor, device):
        raise ValueError(f"the tensor is not on CUDA device {device}. Move it there.")
    if _is_from("torch", "Tensor", tensor):  # whose DLPack refuses a model's parameters
        memory = _dlpack.Memory(tensor.data_ptr(), tensor.is_contiguous())
    else:
        memory = _dlpack.memory_of(tensor, stream)
    if not memory.contiguous:
        raise ValueError(
            "the tensor is not contiguous. Copy it or, if the kernel takes strides, "
            "pass its address as an int."
        )
    return memory.address


def encode(value: Any, size: int, device: int, stream: int) -> bytes:
    """`size` is the parameter's. It settles the width of an int or a float."""
    if value is None:
        encoded = struct.pack("P", 0)
    elif isinstance(value, int):
        if size > 16 or not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
            raise ValueError(f"{value} is no integer of {size} bytes")
        encoded = value.to_bytes(size, sys.byteorder, signed=value < 0)
    elif isinstance(value, float):
        if size not in _FLOATS:
            raise ValueError(f"a float fills 4 or 8 bytes, not {size}. Pass its bytes.")
        encoded = struct.pack(_FLOATS[size], value)
    elif hasattr(value, "__dlpack__"):
        encoded = struct.pack("P", _address_of(value, device, stream))
    else:
        try:
            encoded = memoryview(value).tobytes()
        except TypeError:
            raise TypeError(
                f"a {type(value).__name__} cannot be passed. Give a tensor, a number, None, "
                "bytes or a ctypes value."
            ) from None
    if len(encoded) != size:
        raise ValueError(f"it has {len(encoded)} bytes, but the kernel takes {size}")
    return encoded
