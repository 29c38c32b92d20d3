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
        type_code = abi.BF16 if dtype is torch.bfloat16 else abi.FP16
        if type_code == abi.FP16:
            type_of("a", a, WIDE)
    else:
        dtype, result, type_code = FP8, torch.bfloat16, abi.FP8

    # What stands before the rows in the shapes of A and D, and of B.
    stack: Shape = ()
    matrices: Shape = ()
    layout_code = groups = index_address = 0
    if index is None:
        try:
            (m, k), (n, _) = a.shape, b.shape
        except ValueError:
            raise ValueError(
                f"a is {list(a.shape)} and b is {list(b.shape)}; both must have 2 dimensions"
            ) from None
    else:
        layout_code = _GROUPED.get(layout, 0)
        if not layout_code:
            raise ValueError(f"layout is {layout!r}; it must be one of {', '.join(_GROUPED)}")
        groups, n, _ = shape_of("b", b, 3)
        matrices = (groups,)
        stack = matrices if layout_code == abi.MASKED else ()
        shape = shape_of("a", a, len(stack) + 2)
        m, k = shape[-2], shape[-1]
        listed = (m,) if layout_code == abi.SEGMENTS else matrices
        index_address = address_of("index", index, torch.int32, listed, device)

    a_stride = b_stride = b_group_stride = d_stride = saved_stride = 0
    if strides := strides_of("a", a, dtype, shape := stack + (m, k), device):
        a_stride = row_stride("a", shape, strides)
    if strides := strides_of("b", b, dtype, shape := matrices + (n, k), device):
        b_stride = row_stride("b", shape, strides, stacked=False)
        b_group_stride = strides[0] if groups > 1 else 0

    shape = stack + (m, n // 2 if swiglu else n if saved is None else 2 * n)
    if out is None:
        out = a.new_empty(*shape, dtype=result)
    elif strides := strides_of("out", out, result, shape, device):
        d_stride = row_stride("out", shape, strides)
    if saved is not None:
        saved_stride = row_stride("saved", shape, strides_of("saved", saved, result, shape, device))

    a_scale_address = b_scale_address = 0
    a_scale_row_stride = a_scale_block_stride = a_scale_group_stride = 0
    if a_scale is not None:
        if b_scale is None:
            raise ValueError("b_scale is None; FP8 needs the scales of both operands")
        steps = (k + 127) >> 7
        if strides := strides_of("a_scale", a_scale, torch.float32, stack + (m, steps), device):
            a_scale_row_stride, a_scale_block_stride = strides[-2], strides[-1]
            a_scale_group_stride = strides[0] if stack else 0
        a_scale_address = a_scale.data_ptr()
        shape = matrices + ((n + 127) >> 7, steps)
        b_scale_address = address_of("b_scale", b_scale, torch.float32, shape, device)

    workspace_address = workspace_size = 0
    if layout_code and m and n:
        workspace_size = engine.gemm_workspace(device, type_code, layout_code, groups, m, n, k)
    if workspace_size:
        workspace = a.new_empty(workspace_size, dtype=torch.uint8)  # held until the call is made
        workspace_address = workspace.data_ptr()

    epilogue = abi.SWIGLU if swiglu else abi.NO_EPILOGUE if saved is None else abi.DGLU
    plan = 0  # the best
    a_address, b_address, d_address = a.data_ptr(), b.data_ptr(), out.data_ptr()
    bias_address = 0 if bias is None else address_of("bias", bias, result, matrices + (n,), device)
    saved_address = 0 if saved is None else saved.data_ptr()

    a_scaling = b_scaling = a_scale_type = b_scale_type = d_type = accumulate = 0
    b_scale_row_stride = b_scale_block_stride = b_scale_group_stride = 0

    # Keywords would slow each call. Instead, a test holds these names to the struct's fields.
    args = _pack(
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
        a_scaling,
        b_scaling,
        a_scale_type,
        b_scale_type,
        b_scale_row_stride,
        b_scale_block_stride,
        b_scale_group_stride,
        d_type,
        accumulate,
    )
    engine.run("cubinet_gemm", device, args)
    return out
