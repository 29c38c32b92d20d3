"""The GEMM operators: D = A @ B^T + bias.

All but `linear_fp8` also write to an FP32 `out`, and with `accumulate` add to what that holds.
"""

from typing import Literal

from torch import Tensor

from cubinet.torch._dispatch import call, call_into, operators
from cubinet.torch._fakes import new_product

Layout = Literal["offsets", "segments", "masked"]

_gemm = operators.gemm.default
_gemm_fp8 = operators.gemm_fp8.default
_linear_fp8 = operators.linear_fp8.default
_grouped = operators.grouped_gemm.default
_grouped_fp8 = operators.grouped_gemm_fp8.default
# It takes a, b, out, a_scale, b_scale, bias, then these five, then accumulate and alignment.
_into = operators._gemm_into.default
_NO_GROUPS = None, "", 0, False, None  # index, layout, expected_rows, swiglu, saved


def _missing(name: str) -> ValueError:
    return ValueError(f"{name} is None; it must be a tensor")


def gemm(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    *,
    out: Tensor | None = None,
    accumulate: bool = False,
) -> Tensor:
    """a [m, k] times b [n, k] transposed, in BF16 or FP16."""
    if accumulate and out is None:
        raise _missing("out")
    if out is None:
        return call(_gemm, a, b, bias)
    return call_into(out, _into, a, b, out, None, None, bias, *_NO_GROUPS, accumulate)


def gemm_fp8(
    a: Tensor,
    a_scale: Tensor,
    b: Tensor,
    b_scale: Tensor,
    bias: Tensor | None = None,
    *,
    out: Tensor | None = None,
    accumulate: bool = False,
) -> Tensor:
    """The same in E4M3. It gives BF16.

    The shape of an operand's scales says whether there is one for each block (1x128 of a, 128x128
    of b), for each row, or for the whole. They are FP32 or UE8M0.
    """
    if a_scale is None:
        raise _missing("a_scale")
    if accumulate and out is None:
        raise _missing("out")
    if out is None:
        return call(_gemm_fp8, a, a_scale, b, b_scale, bias)
    return call_into(out, _into, a, b, out, a_scale, b_scale, bias, *_NO_GROUPS, accumulate)


def linear_fp8(a: Tensor, b: Tensor, b_scale: Tensor, bias: Tensor | None = None) -> Tensor:
    """`gemm_fp8` after `quantize_fp8`, of a BF16 `a`. A few rows are multiplied as they are."""
    return call(_linear_fp8, a, b, b_scale, bias)


def grouped_gemm(
    a: Tensor,
    b: Tensor,
    index: Tensor,
    layout: Layout = "offsets",
    bias: Tensor | None = None,
    expected_rows: int = 0,
    swiglu: bool = False,
    *,
    out: Tensor | None = None,
    accumulate: bool = False,
    alignment: int = 1,
) -> Tensor:
    """Multiplies each group of a's rows by its matrix in b [groups, n, k].

    `index` is int32. For "offsets" it holds the row at which each group ends, and the next starts
    at the first multiple of `alignment` from there; for "segments", each row's group or -1; for
    "masked", the rows in use of each matrix in a [groups, m, k].
    """
    if index is None:
        raise _missing("index")
    if accumulate and out is None:
        raise _missing("out")
    if out is None:
        if alignment == 1:
            return call(_grouped, a, b, index, layout, bias, expected_rows, swiglu)
        out = new_product(a, b, swiglu)
    groups = index, layout, expected_rows, swiglu, None
    return call_into(out, _into, a, b, out, None, None, bias, *groups, accumulate, alignment)


def grouped_gemm_fp8(
    a: Tensor,
    a_scale: Tensor,
    b: Tensor,
    b_scale: Tensor,
    index: Tensor,
    layout: Layout = "offsets",
    bias: Tensor | None = None,
    expected_rows: int = 0,
    saved: Tensor | None = None,
    *,
    out: Tensor | None = None,
    accumulate: bool = False,
    alignment: int = 1,
) -> Tensor:
    """The same in E4M3. Given the `saved` gates and ups of a SwiGLU, it gives their gradients."""
    if a_scale is None or index is None:
        raise _missing("index" if index is None else "a_scale")
    if accumulate and out is None:
        raise _missing("out")
    if out is None:
        if alignment == 1:
            operands = a, a_scale, b, b_scale
            return call(_grouped_fp8, *operands, index, layout, bias, expected_rows, saved)
        out = new_product(a, b, False, saved)
    groups = index, layout, expected_rows, False, saved
    return call_into(out, _into, a, b, out, a_scale, b_scale, bias, *groups, accumulate, alignment)
