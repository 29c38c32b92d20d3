"""DeepGEMM's calls, as vLLM and SGLang make them."""

import pytest

torch = pytest.importorskip("torch")

from cubinet import deep_gemm  # noqa: E402
from operands import assert_near, ints, normal, scaled  # noqa: E402


def operands(fp8, a_shape, b_shape):
    """A, B and a poisoned D, then the real values of A and B."""
    d = torch.full((*a_shape[:-1], b_shape[-2]), torch.nan, dtype=torch.bfloat16, device="cuda")
    if not fp8:
        a, b = normal(*a_shape), normal(*b_shape)
        return (a, b, d), a.float(), b.float()
    ((a, scale), real_a), (b, real_b) = scaled(*a_shape), scaled(*b_shape, rows_per_scale=128)
    return ((a, deep_gemm.get_mn_major_tma_aligned_tensor(scale)), b, d), real_a, real_b


@pytest.mark.parametrize("name", ["bf16_gemm_nt", "fp8_gemm_nt", "fp8_fp4_gemm_nt"])
def test_dense(name):
    given, a, b = operands("fp8" in name, (77, 384), (256, 384))
    getattr(deep_gemm, name)(*given, compiled_dims="nk")
    assert_near(given[2], a @ b.T)


@pytest.mark.parametrize("kind", ["bf16", "fp8"])
def test_contiguous(kind):
    segment = deep_gemm.get_mk_alignment_for_contiguous_layout()
    given, a, b = operands(kind == "fp8", (2 * segment, 384), (3, 256, 384))
    layout = ints([2] * 5 + [-1] * (segment - 5) + [0] * segment)
    getattr(deep_gemm, f"m_grouped_{kind}_gemm_nt_contiguous")(*given, layout)
    assert_near(given[2][:5], a[:5] @ b[2].T)
    assert_near(given[2][segment:], a[segment:] @ b[0].T)


@pytest.mark.parametrize("name", ["bf16_gemm_nt", "fp8_gemm_nt"])
def test_fp32_with_c(name):
    (*given, _), a, b = operands("fp8" in name, (77, 384), (256, 384))
    c, d = 20 * torch.randn(77, 256, device="cuda"), torch.empty(77, 256, device="cuda")
    getattr(deep_gemm, name)(*given, d, c)
    assert_near(d, c + a @ b.T)
    getattr(deep_gemm, name)(*given, d, d)
    assert_near(d, c + 2 * a @ b.T)


def test_column_major_scales_of_b():
    (of_a, (values, scale), d), a, b = operands(True, (77, 384), (256, 384))
    deep_gemm.fp8_gemm_nt(of_a, (values, scale.T.contiguous().T), d)
    assert_near(d, a @ b.T)


@pytest.mark.parametrize("kind", ["bf16", "fp8", "fp8_fp4"])
@pytest.mark.parametrize(("alignment", "zeros"), [(128, False), (64, True)])
def test_psum(kind, alignment, zeros):
    given, a, b = operands("fp8" in kind, (3 * alignment, 384), (3, 256, 384))
    last = slice(alignment, 2 * alignment + 9)
    multiply = getattr(deep_gemm, f"m_grouped_{kind}_gemm_nt_contiguous")
    before = deep_gemm.get_mk_alignment_for_contiguous_layout()
    deep_gemm.set_mk_alignment_for_contiguous_layout(alignment)
    try:
        ends = ints([5, alignment, last.stop])
        multiply(*given, ends, use_psum_layout=True, ensure_zero_padding=zeros)
    finally:
        deep_gemm.set_mk_alignment_for_contiguous_layout(before)
    d = given[2]
    assert_near(d[:5], a[:5] @ b[0].T)
    assert_near(d[last], a[last] @ b[2].T)
    padding = torch.cat([d[5:alignment], d[last.stop :]])
    assert (padding == 0).all() if zeros else padding.isnan().all()


def test_pdl_turned_off():
    deep_gemm.set_pdl(False)
    try:
        assert not deep_gemm.get_pdl()
        test_dense("fp8_gemm_nt")
    finally:
        deep_gemm.set_pdl(True)


@pytest.mark.parametrize(
    "start", ["m_grouped_bf16", "m_grouped_fp8", "fp8_m_grouped", "m_grouped_fp8_fp4"]
)
def test_masked(start):
    given, a, b = operands("fp8" in start, (3, 70, 384), (3, 256, 384))
    getattr(deep_gemm, f"{start}_gemm_nt_masked")(*given, ints([70, 0, 9]), 32)
    assert_near(given[2][0], a[0] @ b[0].T)
    assert_near(given[2][2, :9], a[2, :9] @ b[2].T)


def test_the_sm_count():
    present = deep_gemm.get_num_sms()
    deep_gemm.set_num_sms(8)
    try:
        assert deep_gemm.get_num_sms() == 8
        test_dense("fp8_gemm_nt")
    finally:
        deep_gemm.set_num_sms(present)
