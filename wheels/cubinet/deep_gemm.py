"""DeepGEMM's call signatures on cubinet's operators: `from cubinet import deep_gemm`.

An option that would change the result, and that the operators lack, raises NotImplementedError.
`compiled_dims` and `disable_ue8m0_cast` have no effect: nothing is compiled, and no scale rounded.
Rows of padding in D are left as they are, unless a call with `use_psum_layout` also passes
`ensure_zero_padding`. DeepGEMM has that on by default, but ignores it on Hopper.
"""

import functools
import operator
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from cubinet import _native
from cubinet.torch import gemm, gemm_fp8, grouped_gemm, grouped_gemm_fp8, set_max_sms
from cubinet.torch._fakes import blocks
from cubinet.torch._gemm import Layout

__all__ = [
    "bf16_gemm_nt",
    "fp8_fp4_gemm_nt",
    "fp8_gemm_nt",
    "fp8_m_grouped_gemm_nt_masked",
    "get_col_major_tma_aligned_tensor",
    "get_k_alignment_for_contiguous_layout",
    "get_m_alignment_for_contiguous_layout",
    "get_mk_alignment_for_contiguous_layout",
    "get_mn_major_tma_aligned_tensor",
    "get_num_sms",
    "get_pdl",
    "get_theoretical_mk_alignment_for_contiguous_layout",
    "get_tma_aligned_size",
    "m_grouped_bf16_gemm_nt_contiguous",
    "m_grouped_bf16_gemm_nt_masked",
    "m_grouped_fp8_fp4_gemm_nt_contiguous",
    "m_grouped_fp8_fp4_gemm_nt_masked",
    "m_grouped_fp8_gemm_nt_contiguous",
    "m_grouped_fp8_gemm_nt_masked",
    "set_mk_alignment_for_contiguous_layout",
    "set_num_sms",
    "set_pdl",
    "transform_sf_into_required_layout",
]

_Scaled = Sequence[Tensor]  # values, then scales
_Recipe = Sequence[int] | None
_TMA_BYTES = 16
_SEGMENT_ROWS = 128

_alignment = _SEGMENT_ROWS  # of the first row of each group, in the contiguous layout


def _refuse(**options: object) -> None:
    given = [name for name, value in options.items() if value is not None and value is not False]
    raise NotImplementedError(
        f"cubinet's GEMMs have no {' or '.join(given)}. Leave that out, and apply it separately."
    )


def _check_recipes(recipe: _Recipe, of_a: _Recipe, of_b: _Recipe) -> None:
    for given, only in (recipe, (1, 128, 128)), (of_a, (1, 128)), (of_b, (128, 128)):
        if given is not None and tuple(given) != only:
            raise NotImplementedError(
                f"cubinet has no recipe {tuple(given)}. Use FP32 scales, one for each 1x128 of A "
                "and 128x128 of B."
            )


def _start_from(c: Tensor, d: Tensor) -> None:
    if not c.dtype == d.dtype == torch.float32:
        raise NotImplementedError(
            f"cubinet's GEMMs have no c of {c.dtype} with a d of {d.dtype}. Make both FP32."
        )
    if c.shape != d.shape:
        raise ValueError(f"c has shape {list(c.shape)}; it must have that of d, {list(d.shape)}")
    if c is not d:
        d.copy_(c)


def _contiguous_layout(
    d: Tensor, psum: bool, zero_padding: bool, expected_m: int | None
) -> tuple[Layout, int, int]:
    """The layout, expected rows and alignment of a grouped GEMM."""
    if not psum:
        if _alignment % _SEGMENT_ROWS:
            raise NotImplementedError(
                f"cubinet has no contiguous layout with an alignment of {_alignment}. Set a "
                f"multiple of {_SEGMENT_ROWS}, or pass use_psum_layout."
            )
        return "segments", 0, 1
    if zero_padding:
        d.zero_()
    return "offsets", expected_m or 0, _alignment


def fp8_gemm_nt(
    a: _Scaled,
    b: _Scaled,
    d: Tensor,
    c: Tensor | None = None,
    recipe: _Recipe = None,
    recipe_a: _Recipe = None,
    recipe_b: _Recipe = None,
    compiled_dims: str = "",
    disable_ue8m0_cast: bool = False,
    alpha: float | None = None,
    epilogue: object = None,
) -> None:
    if alpha is not None or epilogue is not None:
        _refuse(alpha=alpha, epilogue=epilogue)
    if recipe or recipe_a or recipe_b:
        _check_recipes(recipe, recipe_a, recipe_b)
    if c is not None:
        _start_from(c, d)
    gemm_fp8(a[0], a[1], b[0], b[1], out=d, accumulate=c is not None)


def bf16_gemm_nt(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    c: Tensor | None = None,
    compiled_dims: str = "",
    alpha: float | None = None,
    epilogue: object = None,
) -> None:
    if alpha is not None or epilogue is not None:
        _refuse(alpha=alpha, epilogue=epilogue)
    if c is not None:
        _start_from(c, d)
    gemm(a, b, out=d, accumulate=c is not None)


def m_grouped_fp8_gemm_nt_contiguous(
    a: _Scaled,
    b: _Scaled,
    d: Tensor,
    grouped_layout: Tensor,
    recipe: _Recipe = None,
    recipe_a: _Recipe = None,
    recipe_b: _Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = False,
    expected_m_for_psum_layout: int | None = None,
    epilogue: object = None,
) -> None:
    if epilogue is not None:
        _refuse(epilogue=epilogue)
    if recipe or recipe_a or recipe_b:
        _check_recipes(recipe, recipe_a, recipe_b)
    layout, rows, alignment = _contiguous_layout(
        d, use_psum_layout, ensure_zero_padding, expected_m_for_psum_layout
    )
    grouped_gemm_fp8(
        a[0], a[1], b[0], b[1], grouped_layout, layout, None, rows, out=d, alignment=alignment
    )


def m_grouped_bf16_gemm_nt_contiguous(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    grouped_layout: Tensor,
    compiled_dims: str = "nk",
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = False,
    expected_m_for_psum_layout: int | None = None,
    epilogue: object = None,
) -> None:
    if epilogue is not None:
        _refuse(epilogue=epilogue)
    layout, rows, alignment = _contiguous_layout(
        d, use_psum_layout, ensure_zero_padding, expected_m_for_psum_layout
    )
    grouped_gemm(a, b, grouped_layout, layout, None, rows, out=d, alignment=alignment)


def m_grouped_fp8_gemm_nt_masked(
    a: _Scaled,
    b: _Scaled,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    recipe: _Recipe = None,
    recipe_a: _Recipe = None,
    recipe_b: _Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    epilogue: object = None,
) -> None:
    if epilogue is not None:
        _refuse(epilogue=epilogue)
    if recipe or recipe_a or recipe_b:
        _check_recipes(recipe, recipe_a, recipe_b)
    grouped_gemm_fp8(a[0], a[1], b[0], b[1], masked_m, "masked", None, expected_m, out=d)


def m_grouped_bf16_gemm_nt_masked(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    compiled_dims: str = "nk",
    epilogue: object = None,
) -> None:
    if epilogue is not None:
        _refuse(epilogue=epilogue)
    grouped_gemm(a, b, masked_m, "masked", None, expected_m, out=d)


def _for_fp8_alone(function: Callable[..., None]) -> Callable[..., None]:
    """DeepGEMM's `fp8_fp4_*` names take FP8 too. FP4 operands come as int8."""

    @functools.wraps(function)
    def checked(a: _Scaled, b: _Scaled, *others: object, **options: object) -> None:
        if torch.int8 in (a[0].dtype, b[0].dtype):
            raise NotImplementedError(
                "cubinet's GEMMs have no FP4 operands. For MXFP4 experts, use pack_mxfp4 and moe "
                "from cubinet.torch."
            )
        function(a, b, *others, **options)

    return checked


def get_mk_alignment_for_contiguous_layout() -> int:
    return _alignment


def set_mk_alignment_for_contiguous_layout(new_value: int) -> None:
    global _alignment
    if operator.index(new_value) <= 0 or new_value & new_value - 1:
        raise ValueError(f"the alignment is {new_value}; it must be a power of 2")
    _alignment = new_value


def get_theoretical_mk_alignment_for_contiguous_layout(
    expected_m: int | None = None, num_groups: int | None = None
) -> int:
    """The smallest that suits both contiguous layouts. Padding is never multiplied."""
    return _SEGMENT_ROWS


def get_tma_aligned_size(mn: int, element_size: int) -> int:
    if element_size <= 0 or _TMA_BYTES % element_size:
        raise ValueError(f"element_size is {element_size}; it must divide {_TMA_BYTES}")
    return mn + -mn % (_TMA_BYTES // element_size)


def get_mn_major_tma_aligned_tensor(sf: Tensor) -> Tensor:
    """The same scales with each column contiguous and padded to 16 bytes, copied only if needed."""
    if sf.dtype != torch.float32 or sf.dim() not in (2, 3):
        raise ValueError(f"sf is {sf.dtype} {list(sf.shape)}; it must be FP32 and 2D or 3D")
    *groups, rows, columns = sf.shape
    padded = get_tma_aligned_size(rows, sf.element_size())
    if sf.stride() == (padded * columns, 1, padded)[-sf.dim() :]:
        return sf
    return sf.new_empty((*groups, columns, padded)).mT[..., :rows, :].copy_(sf)


def transform_sf_into_required_layout(
    sf: Tensor,
    mn: int,
    k: int,
    recipe: Sequence[int],
    num_groups: int | None = None,
    is_sfa: bool | None = None,
    disable_ue8m0_cast: bool = False,
    psum_layout: Tensor | None = None,
) -> Tensor:
    """`recipe` is that of both operands, with `is_sfa` saying whose scales these are, or of one."""
    if len(recipe) == 3:
        _check_recipes(recipe, None, None)
    else:
        is_sfa = tuple(recipe) == (1, 128)
        _check_recipes(None, None, None if is_sfa else recipe)
    groups = [] if num_groups is None else [num_groups]
    shape = [*groups, mn if is_sfa else blocks(mn), blocks(k)]
    if sf.dtype != torch.float32 or list(sf.shape) != shape:
        raise ValueError(f"sf is {sf.dtype} {list(sf.shape)}; it must be torch.float32 {shape}")
    return get_mn_major_tma_aligned_tensor(sf) if is_sfa else sf.contiguous()


def get_num_sms() -> int:
    device = torch.cuda.get_device_properties(torch.cuda.current_device())
    present: int = device.multi_processor_count
    return min(_native.get_max_sms() or present, present)


def set_num_sms(new_num_sms: int) -> None:
    set_max_sms(new_num_sms)


def get_pdl() -> bool:
    return _native.get_overlap()


def set_pdl(new_enable_pdl: bool) -> None:
    """For all of cubinet's operators in this process. Unlike DeepGEMM's, they start with it on."""
    _native.set_overlap(new_enable_pdl)


fp8_fp4_gemm_nt = _for_fp8_alone(fp8_gemm_nt)
m_grouped_fp8_fp4_gemm_nt_contiguous = _for_fp8_alone(m_grouped_fp8_gemm_nt_contiguous)
m_grouped_fp8_fp4_gemm_nt_masked = _for_fp8_alone(m_grouped_fp8_gemm_nt_masked)
get_k_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout
fp8_m_grouped_gemm_nt_masked = m_grouped_fp8_gemm_nt_masked
get_m_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout
get_col_major_tma_aligned_tensor = get_mn_major_tma_aligned_tensor
