"""Every GEMM, from tensors to the C call. Each line costs a direct call some of its 13 us."""

import torch
from torch import Tensor

from cubinet import _ops_abi as abi
from cubinet._engine import packer
from cubinet.torch._backend import engine
from cubinet.torch._tensors import (
    FP8,
    WIDE,
    Shape,
    address_of,
    device_of,
    row_stride,
    shape_of,
    strides_of,
    type_of,
)

_GROUPED = {"offsets": abi.OFFSETS, "segments": abi.SEGMENTS, "masked": abi.MASKED}
_pack = packer(abi.GemmArgs)


def new_result(
    a: Tensor, b: Tensor, swiglu: bool = False, saved: Tensor | None = None, **_: object
) -> Tensor:
    n = b.shape[-2]
    width = n // 2 if swiglu else n if saved is None else 2 * n
    return a.new_empty((*a.shape[:-1], width), dtype=torch.bfloat16 if a.dtype == FP8 else a.dtype)


def multiply(
    a: Tensor,
    b: Tensor,
    out: Tensor | None = None,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    bias: Tensor | None = None,
    index: Tensor | None = None,
    layout: str = "offsets",
    expected_rows: int = 0,
    swiglu: bool = False,
    saved: Tensor | None = None,
) -> Tensor:
    """It is FP8 if it has scales, and grouped if it has an index."""
    device = device_of("a", a)
    if a_scale is None:
        dtype = result = a.dtype
        kind = abi.BF16 if dtype is torch.bfloat16 else abi.FP16
        if kind == abi.FP16:
            type_of("a", a, WIDE)
    else:
        dtype, result, kind = FP8, torch.bfloat16, abi.FP8

    # What stands before the rows in the shapes of A and D, and of B.
    stack: Shape = ()
    groups: Shape = ()
    code = count = index_address = 0
    if index is None:
        try:
            (m, k), (n, _) = a.shape, b.shape
        except ValueError:
            raise ValueError(
                f"a is {list(a.shape)} and b is {list(b.shape)}; both must have 2 dimensions"
            ) from None
    else:
        code = _GROUPED.get(layout, 0)
        if not code:
            raise ValueError(f"layout is {layout!r}; it must be one of {', '.join(_GROUPED)}")
        count, n, _ = shape_of("b", b, 3)
        groups = (count,)
        stack = groups if code == abi.MASKED else ()
        shape = shape_of("a", a, len(stack) + 2)
        m, k = shape[-2], shape[-1]
        listed = (m,) if code == abi.SEGMENTS else groups
        index_address = address_of("index", index, torch.int32, listed, device)

    a_stride = b_stride = b_group_stride = d_stride = saved_stride = 0
    if strides := strides_of("a", a, dtype, shape := stack + (m, k), device):
        a_stride = row_stride("a", shape, strides)
    if strides := strides_of("b", b, dtype, shape := groups + (n, k), device):
        b_stride = row_stride("b", shape, strides, stacked=False)
        b_group_stride = strides[0] if count > 1 else 0

    shape = stack + (m, n // 2 if swiglu else n if saved is None else 2 * n)
    if out is None:
        out = a.new_empty(*shape, dtype=result)
    elif strides := strides_of("out", out, result, shape, device):
        d_stride = row_stride("out", shape, strides)
    if saved is not None:
        saved_stride = row_stride("saved", shape, strides_of("saved", saved, result, shape, device))

    a_scale_address = b_scale_address = 0
    scale_strides: Shape = (0, 0, 0)
    if a_scale is not None:
        if b_scale is None:
            raise ValueError("b_scale is None; FP8 needs the scales of both operands")
        steps = (k + 127) >> 7
        if strides := strides_of("a_scale", a_scale, torch.float32, stack + (m, steps), device):
            scale_strides = strides[-2], strides[-1], strides[0] if stack else 0
        a_scale_address = a_scale.data_ptr()
        shape = groups + ((n + 127) >> 7, steps)
        b_scale_address = address_of("b_scale", b_scale, torch.float32, shape, device)

    workspace_size = code and m and n and engine.gemm_workspace(device, kind, code, count, m, n, k)
    workspace = a.new_empty(workspace_size, dtype=torch.uint8) if workspace_size else None

    args = _pack(
        kind,
        code,
        abi.SWIGLU if swiglu else abi.NO_EPILOGUE if saved is None else abi.DGLU,
        0,  # the best plan
        m,
        n,
        k,
        a.data_ptr(),
        a_stride,
        b.data_ptr(),
        b_stride,
        b_group_stride,
        out.data_ptr(),
        d_stride,
        0 if bias is None else address_of("bias", bias, result, groups + (n,), device),
        a_scale_address,
        scale_strides[0],
        scale_strides[1],
        scale_strides[2],
        b_scale_address,
        count,
        index_address,
        expected_rows,
        0 if saved is None else saved.data_ptr(),
        saved_stride,
        0 if workspace is None else workspace.data_ptr(),
        workspace_size,
    )
    engine.run("cubinet_gemm", device, args)
    return out
