"""Every GEMM, from tensors to the C call.

Each line costs a direct call some of its 13 us. So the usual case of a tensor is tested in place,
and the functions that handle the others, and that word the errors, are called only if it fails.
"""

import ctypes
import struct
from typing import Any

import torch
from torch import Tensor, bfloat16, float32, int32

from cubinet import _ops_abi as abi
from cubinet.torch._backend import engine
from cubinet.torch._tensors import (
    FP8,
    WIDE,
    Shape,
    address_of,
    blocks,
    choice_of,
    device_of,
    row_stride,
    shape_of,
    strides_of,
    type_of,
)

_GROUPED = {"offsets": abi.OFFSETS, "segments": abi.SEGMENTS, "masked": abi.MASKED}
_SCALE_TYPES = {float32: abi.FP32, torch.uint8: abi.UE8M0, torch.float8_e8m0fnu: abi.UE8M0}

# The fields that every call sets come first. The rest are `options`, and are zero if it is empty.
_SIZE, _OPTIONS_AT = ctypes.sizeof(abi.GemmArgs), abi.GemmArgs.a_scaling.offset
_FIELDS: Any = abi.GemmArgs._fields_
_USUAL = [kind._type_ for name, kind in _FIELDS if getattr(abi.GemmArgs, name).offset < _OPTIONS_AT]
_pack = struct.Struct(f"{''.join(_USUAL)}{_SIZE - _OPTIONS_AT}s").pack


def new_result(
    a: Tensor, b: Tensor, swiglu: bool = False, saved: Tensor | None = None, **_: object
) -> Tensor:
    n = b.shape[-2]
    width = n // 2 if swiglu else n if saved is None else 2 * n
    return a.new_empty((*a.shape[:-1], width), dtype=torch.bfloat16 if a.dtype == FP8 else a.dtype)


def _scaling_of(name: str, scale: Tensor, by_blocks: Shape, by_rows: Shape, whole: Shape) -> int:
    """Where a shape fits two ways of scaling, they mean the same."""
    if scale.shape == by_blocks:
        return abi.PER_BLOCK
    if scale.shape in (by_rows, (*by_rows, 1)):
        return abi.PER_ROW
    if scale.shape in (whole, (*whole, 1), (*whole, 1, 1)):
        return abi.PER_TENSOR
    raise ValueError(
        f"{name} has shape {list(scale.shape)}; it must be {list(by_blocks)} for a scale per "
        f"block, {[*by_rows, 1]} for one per row, or {[*whole, 1]} for one per tensor"
    )


def _scale_strides(name: str, scale: Tensor, device: int, stacked: bool) -> Shape:
    """Between groups, between rows and between blocks along K. One that it lacks is 0."""
    strides_of(name, scale, scale.dtype, scale.shape, device)
    steps = [step if n > 1 else 0 for step, n in zip(scale.stride(), scale.shape, strict=True)]
    return (*([] if stacked else [0]), *steps, 0, 0, 0)[:3]


def _read_scales(
    args: abi.GemmArgs, a_scale: Tensor, b_scale: Tensor, a: Tensor, b: Tensor
) -> Shape:
    """For scales of any kind. It sets the options, and gives A's strides."""
    for name, scale in ("a_scale", a_scale), ("b_scale", b_scale):
        if scale.dtype == int32:
            raise ValueError(
                f"{name} is {int32}, as DeepGEMM packs four UE8M0 scales. Give them as FP32, or as "
                "a byte each."
            )
        setattr(args, f"{name}_type", _SCALE_TYPES[type_of(name, scale, _SCALE_TYPES)])
    (*rows, k), (*groups, n, _) = a.shape, b.shape
    args.a_scaling = _scaling_of("a_scale", a_scale, (*rows, blocks(k)), (*rows,), ())
    by_blocks = *groups, blocks(n), blocks(k)
    args.b_scaling = _scaling_of("b_scale", b_scale, by_blocks, (*groups, n), (*groups,))
    args.b_scale_group_stride, args.b_scale_row_stride, args.b_scale_block_stride = _scale_strides(
        "b_scale", b_scale, a.get_device(), b.dim() == 3
    )
    return _scale_strides("a_scale", a_scale, a.get_device(), a.dim() == 3)


def multiply(
    a: Tensor,
    b: Tensor,
    out: Tensor | None = None,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    bias: Tensor | None = None,
    accumulate: bool = False,
    index: Tensor | None = None,
    layout: str = "offsets",
    expected_rows: int = 0,
    swiglu: bool = False,
    saved: Tensor | None = None,
    alignment: int = 1,
) -> Tensor:
    """It is FP8 if it has scales, and grouped if it has an index."""
    device = a.get_device() if a.is_cuda else device_of("a", a)
    dtype = result = a.dtype
    if a_scale is not None:
        result, type_code = bfloat16, abi.FP8
        if dtype is not FP8:
            type_of("a", a, (FP8,))
    elif dtype is bfloat16:
        type_code = abi.BF16
    else:
        type_of("a", a, WIDE)
        type_code = abi.FP16

    # What stands before the rows in the shapes of A and D, and of B.
    stack: Shape = ()
    matrices: Shape = ()
    layout_code = groups = index_address = workspace_address = workspace_size = 0
    if index is None:
        try:
            (m, k), (n, b_k) = a.shape, b.shape
        except ValueError:
            raise ValueError(
                f"a is {list(a.shape)} and b is {list(b.shape)}; both must have 2 dimensions"
            ) from None
    else:
        layout_code = _GROUPED.get(layout) or choice_of("layout", layout, _GROUPED)
        groups, n, b_k = shape_of("b", b, 3)
        matrices = (groups,)
        if layout_code == abi.MASKED:
            stack = matrices
            stacked, m, k = shape_of("a", a, 3)
            if stacked != groups:
                strides_of("a", a, dtype, (groups, m, k), device)
        else:
            m, k = shape_of("a", a, 2)
        listed = (m,) if layout_code == abi.SEGMENTS else matrices
        if strides_of("index", index, int32, listed, device):
            address_of("index", index, int32, listed, device)
        index_address = index.data_ptr()

    a_stride = b_stride = b_group_stride = d_stride = saved_stride = 0
    if not a.is_contiguous():
        a_stride = row_stride("a", a.shape, strides_of("a", a, dtype, a.shape, device))
    if b_k != k or b.dtype is not dtype or b.get_device() != device or not b.is_contiguous():
        strides = strides_of("b", b, dtype, shape := matrices + (n, k), device)
        b_stride = row_stride("b", shape, strides, stacked=False)
        b_group_stride = strides[0] if groups > 1 else 0

    unusual = None
    if alignment != 1:
        if not 0 < alignment < 1 << 31:
            raise ValueError(f"alignment is {alignment}; it must be a power of 2, below 2^31")
        unusual = abi.GemmArgs(group_alignment=alignment)
    width = n // 2 if swiglu else n if saved is None else 2 * n
    shape = (groups, m, width) if stack else (m, width)
    if out is None:
        out = a.new_empty(*shape) if result is dtype else a.new_empty(*shape, dtype=result)
    elif (
        out.dtype is not result
        or out.shape != shape
        or out.get_device() != device
        or not out.is_contiguous()
        or accumulate
    ):
        held = result
        if accumulate or (out.dtype is float32 and width == n):
            held, unusual = float32, unusual or abi.GemmArgs()
            unusual.d_type, unusual.accumulate = abi.FP32, bool(accumulate)
        d_stride = row_stride("out", shape, strides_of("out", out, held, shape, device))
    saved_address = 0
    if saved is not None:
        saved_stride = row_stride("saved", shape, strides_of("saved", saved, result, shape, device))
        saved_address = saved.data_ptr()

    a_scale_address = b_scale_address = 0
    a_scale_row_stride = a_scale_block_stride = a_scale_group_stride = 0
    if a_scale is not None:
        if b_scale is None:
            raise ValueError("b_scale is None; FP8 needs the scales of both operands")
        steps, strides = (k + 127) >> 7, a_scale.stride()
        if (
            a_scale.dtype is not float32
            or b_scale.dtype is not float32
            or a_scale.shape != stack + (m, steps)
            or b_scale.shape != matrices + ((n + 127) >> 7, steps)
            or a_scale.get_device() != device
            or b_scale.get_device() != device
            or 0 in strides
            or not b_scale.is_contiguous()
        ):
            unusual = unusual or abi.GemmArgs()
            strides = _read_scales(unusual, a_scale, b_scale, a, b)
        a_scale_row_stride, a_scale_block_stride = strides[-2], strides[-1]
        a_scale_group_stride = strides[0] if stack else 0
        a_scale_address, b_scale_address = a_scale.data_ptr(), b_scale.data_ptr()

    if layout_code and m and n:
        workspace_size = engine.gemm_workspace(device, type_code, layout_code, groups, m, n, k)
        if workspace_size:
            workspace = a.new_empty(workspace_size, dtype=torch.uint8)  # held until the call
            workspace_address = workspace.data_ptr()

    size, plan = _SIZE, 0  # the best plan
    epilogue = abi.SWIGLU if swiglu else abi.NO_EPILOGUE if saved is None else abi.DGLU
    a_address, b_address, d_address = a.data_ptr(), b.data_ptr(), out.data_ptr()
    bias_address = 0 if bias is None else address_of("bias", bias, result, matrices + (n,), device)
    options = b"" if unusual is None else bytes(unusual)[_OPTIONS_AT:]

    # Keywords would slow each call. Instead, a test holds these names to the struct's fields.
    args = _pack(
        size,
        type_code,
        layout_code,
        epilogue,
        plan,
        m,
        n,
        k,
        a_address,
        a_stride,
        b_address,
        b_stride,
        b_group_stride,
        d_address,
        d_stride,
        bias_address,
        a_scale_address,
        a_scale_row_stride,
        a_scale_block_stride,
        a_scale_group_stride,
        b_scale_address,
        groups,
        index_address,
        expected_rows,
        saved_address,
        saved_stride,
        workspace_address,
        workspace_size,
        options,
    )
    engine.run("cubinet_gemm", device, args)
    return out
