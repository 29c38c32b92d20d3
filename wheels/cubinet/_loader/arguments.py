"""Reads devices, streams, tensors and numbers from the objects of other libraries.

A launch converts Python's own values and PyTorch's tensors in C++. It calls `stream_of`,
`memory_of` and `plain` for the rest.
"""

import numbers
import operator
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, SupportsIndex

from cubinet import _native

# DLPack's kinds of device, and its name for stream 0.
_CUDA, _CUDA_HOST, _CUDA_MANAGED = 2, 3, 13
_LEGACY_STREAM = 1


class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


Device = SupportsIndex | str | _TorchDevice
Extent = int | Sequence[int]


class Memory(NamedTuple):
    address: int
    contiguous: bool
    dtype: str  # as PyTorch names it
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements; empty if the owner gives none


class TorchMap(bytes):
    """A tensor map that, like its tensor, makes PyTorch's current stream a launch's default."""


class CupyMap(bytes):
    """The same for CuPy."""


def _is_from(module: str, kind: str, value: object) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


def _unsigned(name: str, value: Any, bits: int, expected: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is a {type(value).__name__}; give {expected}")
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name} is {number}, which is out of range; give {expected}")
    return number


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


def _cupy_stream(device: int) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)


def _current_stream(device: int) -> int:
    """The stream that the caller has chosen in either library, without starting CUDA in PyTorch."""
    uses_torch = "torch.cuda" in sys.modules and sys.modules["torch.cuda"].is_initialized()
    of_torch = _native.torch_stream(device) if uses_torch else 0
    of_cupy = _cupy_stream(device) if "cupy" in sys.modules else 0
    if of_torch and of_cupy and of_torch != of_cupy:
        raise ValueError(
            "PyTorch and CuPy have different current streams, and no argument is a tensor of "
            "either. Give `stream`."
        )
    return of_torch or of_cupy


def stream_of(stream: Any, arguments: Sequence[object], device: int) -> int:
    """The handle of `stream`, or of the current one. The first tensor says of which library."""
    if stream is not None:
        if hasattr(stream, "__cuda_stream__"):
            stream = int(stream.__cuda_stream__()[1])
        elif hasattr(stream, "cuda_stream"):
            stream = int(stream.cuda_stream)
        return _unsigned("stream", stream, 64, "a CUDA stream or its handle")
    value: Any
    for value in arguments:
        if isinstance(value, TorchMap) or (_is_from("torch", "Tensor", value) and value.is_cuda):
            return _native.torch_stream(device)
        if isinstance(value, CupyMap) or _is_from("cupy", "ndarray", value):
            return _cupy_stream(device)
    return _current_stream(device)


def memory_of(tensor: Any, device: int, stream: int) -> Memory:
    """The tensor's owner makes `stream` wait for whatever is still writing it."""
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"a {type(tensor).__name__} is not a tensor")
    kind, ordinal = tensor.__dlpack_device__()
    if kind not in (_CUDA_HOST, _CUDA_MANAGED) and (kind, ordinal) != (_CUDA, device):
        raise ValueError(f"the tensor is not on CUDA device {device}. Move it there.")
    if _is_from("torch", "Tensor", tensor):  # whose __dlpack__ refuses a model's parameters
        dtype = str(tensor.dtype).removeprefix("torch.")
        layout = tuple(tensor.shape), tensor.stride()
        return Memory(tensor.data_ptr(), tensor.is_contiguous(), dtype, *layout)
    options = {} if kind == _CUDA_HOST else {"stream": stream or _LEGACY_STREAM}
    return Memory(**_native.read_dlpack(tensor.__dlpack__(**options)))


def plain(value: Any) -> Any:
    """A ctypes or NumPy number as Python's own, and anything else as it is."""
    is_text = _is_from("ctypes", "c_char_p", value) or _is_from("ctypes", "c_wchar_p", value)
    if _is_from("ctypes", "_SimpleCData", value) and not is_text:
        return value.value
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else value
