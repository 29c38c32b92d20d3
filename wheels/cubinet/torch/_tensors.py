"""Checks what the C API cannot see: that tensors have the types, shapes and device it is told."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

FP8 = torch.float8_e4m3fn
WIDE = (torch.bfloat16, torch.float16)
FLOATS = (torch.float32, *WIDE)
IDS = (torch.int32, torch.int64)
SCALE_BLOCK = 128

Shape = tuple[int, ...]


def blocks(extent: int) -> int:
    return (extent + SCALE_BLOCK - 1) // SCALE_BLOCK


def expect_count(name: str, value: int) -> None:
    if not 0 <= value < 1 << 63:
        raise ValueError(f"{name} is {value}; it must be from 0 to 2^63 - 1")


def choice_of(name: str, value: str, choices: Mapping[str, int]) -> int:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
    return choices[value]


def device_of(name: str, tensor: Tensor) -> int:
    if not tensor.is_cuda:
        raise ValueError(f"{name} is on {tensor.device}. Move it to a CUDA device.")
    device: int = tensor.get_device()
    return device


def shape_of(name: str, tensor: Tensor, dimensions: int) -> Shape:
    shape: Shape = tensor.shape
    if len(shape) != dimensions:
        raise ValueError(f"{name} has shape {list(shape)}; it must have {dimensions} dimensions")
    return shape


def type_of(name: str, tensor: Tensor, allowed: Collection[torch.dtype]) -> torch.dtype:
    if tensor.dtype not in allowed:
        raise ValueError(f"{name} is {tensor.dtype}; it must be {' or '.join(map(str, allowed))}")
    return tensor.dtype


def strides_of(name: str, tensor: Tensor, dtype: torch.dtype, shape: Shape, device: int) -> Shape:
    """Checks a tensor, and gives its strides, or nothing if it is contiguous."""
    if tensor.dtype is not dtype or tensor.shape != shape or tensor.get_device() != device:
        raise ValueError(
            f"{name} is {tensor.dtype} {list(tensor.shape)} on {tensor.device}; "
            f"it must be {dtype} {list(shape)} on cuda:{device}"
        )
    if tensor.is_contiguous():
        return ()
    strides: Shape = tensor.stride()
    # To the C API, a stride of 0 means packed.
    if 0 in strides and any(step == 0 and n > 1 for step, n in zip(strides, shape, strict=True)):
        raise ValueError(f"{name} is expanded. Call .contiguous() on it.")
    return strides


def address_of(name: str, tensor: Tensor, dtype: torch.dtype, shape: Shape, device: int) -> int:
    if strides_of(name, tensor, dtype, shape, device):
        raise ValueError(f"{name} must be contiguous. Call .contiguous() on it.")
    address: int = tensor.data_ptr()
    return address


def row_stride(name: str, shape: Shape, strides: Shape, *, stacked: bool = True) -> int:
    """From `strides_of`. With `stacked`, each matrix must start where the one before it ends."""
    if not strides:
        return 0
    if strides[-1] != 1 and shape[-1] > 1:
        raise ValueError(f"the rows of {name} must be contiguous. Call .contiguous() on it.")
    if not stacked or len(shape) == 2 or shape[0] == 1:
        return strides[-2] if shape[-2] > 1 else 0
    if shape[1] == 1:
        return strides[0]
    if strides[0] != shape[1] * strides[1]:
        raise ValueError(f"{name} has gaps between its groups. Call .contiguous() on it.")
    return strides[1]


def rows_of(name: str, tensor: Tensor, shape: Shape, device: int) -> int:
    """Checks a matrix whose type is already known to be right, and gives its row stride."""
    return row_stride(name, shape, strides_of(name, tensor, tensor.dtype, shape, device))


def new_scales(like: Tensor, rows: int, columns: int) -> Tensor:
    """Column-major, which the GEMMs read faster."""
    return like.new_empty((blocks(columns), rows), dtype=torch.float32).t()
