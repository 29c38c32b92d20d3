"""Turns Python values into devices, streams and the bytes of kernel arguments."""

import operator
import re
import struct
import sys
from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex

from cubinet import _dlpack

# With "=", struct refuses a number that is too large; without, it packs infinity.
_FLOATS = {4: "=f", 8: "=d"}


class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


Device = SupportsIndex | str | _TorchDevice
Extent = int | Sequence[int]


class TorchMap(bytes):
    """A tensor map that, like its tensor, makes PyTorch's current stream a launch's default."""


class CupyMap(bytes):
    """The same for CuPy."""


def _is_from(module: str, kind: str, value: object) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


def _unsigned(name: str, value: Any, bits: int, expected: str) -> int:
    """ctypes would drop the upper bits of an int, and take the address of a str."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is a {type(value).__name__}; give {expected}")
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name} is {number}, which is out of range; give {expected}")
    return number


def uint32(name: str, value: Any, least: int) -> int:
    if not least <= operator.index(value) < 1 << 32:
        raise ValueError(f"{name} has {value}; it must be from {least} to 2^32 - 1")
    return operator.index(value)


def triple(name: str, extent: Extent) -> list[int]:
    sizes = extent if isinstance(extent, Sequence) else [extent]
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"{name} has {len(sizes)} dimensions; give one, two or three")
    return [uint32(name, size, 1) for size in sizes] + [1] * (3 - len(sizes))


def map_type_for(tensor: object) -> type[bytes]:
    if _is_from("torch", "Tensor", tensor):
        return TorchMap
    return CupyMap if _is_from("cupy", "ndarray", tensor) else bytes


def ordinal_of(device: Device) -> int:
    expected = 'a CUDA device with its number, such as 0 or "cuda:0"'
    if isinstance(device, str) or _is_from("torch", "device", device):
        if not (named := re.fullmatch("cuda:([0-9]+)", str(device))):
            raise ValueError(f"device is '{device}'; give {expected}")
        device = int(named[1])
    return _unsigned("device", device, 31, expected)


def stream_of(stream: Any, arguments: Sequence[object], device: int) -> int:
    """The handle of `stream`, or of the current one of the first PyTorch or CuPy argument."""
    if stream is not None:
        if hasattr(stream, "__cuda_stream__"):
            stream = int(stream.__cuda_stream__()[1])
        elif hasattr(stream, "cuda_stream"):
            stream = int(stream.cuda_stream)
        return _unsigned("stream", stream, 64, "a CUDA stream or its handle")
    value: Any
    for value in arguments:
        if isinstance(value, TorchMap) or (_is_from("torch", "Tensor", value) and value.is_cuda):
            return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)
        if isinstance(value, CupyMap) or _is_from("cupy", "ndarray", value):
            return int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)
    return 0


def memory_of(tensor: Any, device: int, stream: int) -> _dlpack.Memory:
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"a {type(tensor).__name__} is not a tensor")
    if not _dlpack.is_reachable(tensor, device):
        raise ValueError(f"the tensor is not on CUDA device {device}. Move it there.")
    if _is_from("torch", "Tensor", tensor):  # whose DLPack refuses a model's parameters
        dtype = str(tensor.dtype).removeprefix("torch.")
        layout = tuple(tensor.shape), tensor.stride()
        return _dlpack.Memory(tensor.data_ptr(), tensor.is_contiguous(), dtype, *layout)
    return _dlpack.memory_of(tensor, stream)


def address_of(memory: _dlpack.Memory) -> int:
    if not memory.contiguous:
        raise ValueError(
            "the tensor is not contiguous. Copy it or, if the kernel takes strides, "
            "pass its address as an int."
        )
    return memory.address


def encode(value: Any, size: int, device: int, stream: int) -> bytes:
    """Knows only the parameter's size, which settles the width of an int or a float."""
    if value is None:
        encoded = struct.pack("P", 0)
    elif isinstance(value, int):
        if size > 16 or not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
            raise ValueError(f"{value} is no integer of {size} bytes")
        encoded = value.to_bytes(size, sys.byteorder, signed=value < 0)
    elif isinstance(value, float):
        if size not in _FLOATS:
            raise ValueError(f"a float fills 4 or 8 bytes, not {size}. Pass its bytes.")
        try:
            encoded = struct.pack(_FLOATS[size], value)
        except OverflowError:
            raise ValueError(f"{value} is too large for a float of {size} bytes") from None
    elif hasattr(value, "__dlpack__"):
        encoded = struct.pack("P", address_of(memory_of(value, device, stream)))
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
