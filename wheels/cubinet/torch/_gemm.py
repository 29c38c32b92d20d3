"""The GEMM operators: D = A @ B^T + bias.

Each also writes to an FP32 `out`, and with `accumulate` adds to what that holds.
"""

from typing import Any, Literal

from torch import Tensor

from cubinet.torch._dispatch import is_direct, register
from cubinet.torch._multiply import multiply, new_result
from cubinet.torch._tensors import expect_count

Layout = Literal["offsets", "segments", "masked"]

_WIDE = "Tensor a, Tensor b"
_FP8 = "Tensor a, Tensor a_scale, Tensor b, Tensor b_scale"
_BIAS = "Tensor? bias=None"
_GROUPS = f'Tensor index, str layout="offsets", {_BIAS}, SymInt expected_rows=0'


def _functional(name: str, *arguments: str) -> Any:
    return register(name, f"({', '.join(arguments)}) -> Tensor", multiply, new_result)


def _missing(name: str) -> ValueError:
    return ValueError(f"{name} is None; it must be a tensor")


def _write(**arguments: Any) -> None:
    multiply(**arguments)


_gemm = _functional("gemm", _WIDE, _BIAS)
_gemm_fp8 = _functional("gemm_fp8", _FP8, _BIAS)
_grouped = _functional("grouped_gemm", _WIDE, _GROUPS, "bool swiglu=False")
_grouped_fp8 = _functional("grouped_gemm_fp8", _FP8, _GROUPS, "Tensor? saved=None")
_into = register(
    "_gemm_into",
    "(Tensor a, Tensor b, Tensor(a!) out, Tensor? a_scale, Tensor? b_scale, Tensor? bias, "
    "Tensor? index, str layout, SymInt expected_rows, bool swiglu, Tensor? saved, "
    "bool accumulate=False, int alignment=1) -> ()",
    _write,
    lambda **_: None,
)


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
    if is_direct(out, a, b, bias):
        return multiply(a, b, out, None, None, bias, accumulate)
    if out is None:
        return _gemm(a, b, bias)
    _into(a, b, out, None, None, bias, None, "", 0, False, None, accumulate)
    return out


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
    if is_direct(out, a, a_scale, b, b_scale, bias):
        return multiply(a, b, out, a_scale, b_scale, bias, accumulate)
    if out is None:
        return _gemm_fp8(a, a_scale, b, b_scale, bias)
    _into(a, b, out, a_scale, b_scale, bias, None, "", 0, False, None, accumulate)
    return out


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
    if is_direct(out, a, b, bias):
        expect_count("expected_rows", expected_rows)
        return multiply(
            a,
            b,
            out,
            None,
            None,
            bias,
            accumulate,
            index,
            layout,
            expected_rows,
            swiglu,
            None,
            alignment,
        )
    if out is None:
        if alignment == 1:
            return _grouped(a, b, index, layout, bias, expected_rows, swiglu)
        out = new_result(a, b, swiglu)
    groups = index, layout, expected_rows, swiglu, None
    _into(a, b, out, None, None, bias, *groups, accumulate, alignment)
    return out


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
    if is_direct(out, a, a_scale, b, b_scale, bias, saved):
        expect_count("expected_rows", expected_rows)
        return multiply(
            a,
            b,
            out,
            a_scale,
            b_scale,
            bias,
            accumulate,
            index,
            layout,
            expected_rows,
            False,
            saved,
            alignment,
        )
    if out is None:
        if alignment == 1:
            return _grouped_fp8(a, a_scale, b, b_scale, index, layout, bias, expected_rows, saved)
        out = new_result(a, b, False, saved)
    groups = index, layout, expected_rows, False, saved
    _into(a, b, out, a_scale, b_scale, bias, *groups, accumulate, alignment)
    return out
