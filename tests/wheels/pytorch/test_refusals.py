"""Wrong arguments are named before anything reaches a GPU."""

import pytest

torch = pytest.importorskip("torch")

import cubinet.torch as ops  # noqa: E402
from cubinet import deep_gemm  # noqa: E402
from cubinet._loader.arguments import ordinal_of  # noqa: E402
from samples import FP32, INT32, RESULTS, converted, labelled, meta, on_cpu, operands  # noqa: E402

A, ENDS = meta(64, 64), meta(1, dtype=INT32)


@pytest.mark.parametrize("name", RESULTS)
def test_tensors_on_the_cpu(name):
    with pytest.raises(ValueError, match="is on cpu. Move it"):
        getattr(ops, name)(*converted(on_cpu, operands(name)))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("gemm", (A.float(), A.float()), "a is torch.float32"),
        ("gemm", (A, A.half()), "b is torch.float16"),
        ("gemm", (A, A[:, :32]), r"b is .* must be .* \[64, 64\]"),
        ("gemm", (A[None], A), "must have 2 dimensions"),
        ("gemm", (A, A.T), "rows of b must be contiguous"),
        ("gemm", (A[:1].expand(64, 64), A), "a is expanded"),
        ("gemm", (A, A, A[0, :8]), "bias is"),
        ("gemm", (A[:8], A), "out is"),
        ("gemm_fp8", (A, None, A, None), "a_scale is None"),
        ("grouped_gemm", (A, A[None], None), "index is None"),
        ("grouped_gemm", (A, A[None], ENDS.long()), "index is torch.int64"),
        ("grouped_gemm", (A, A[None], ENDS, "ragged"), "layout is 'ragged'"),
        ("grouped_gemm", (A, A[None], ENDS, "offsets", None, -1), "expected_rows is -1"),
    ],
)
def test_wrong_operands_of_a_gemm(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*converted(labelled, arguments), out=labelled(A))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_none_and_sparse_tensors():
    with pytest.raises(ValueError, match="b is None or not dense"):
        ops.gemm(labelled(A), None)
    with pytest.raises(ValueError, match="x is None or not dense"):
        ops.quantize_fp8(torch.zeros(4, 4).to_sparse_csr())


def test_operands_on_two_devices():
    with pytest.raises(ValueError, match="b is .* on cuda:1; it must be .* on cuda:0"):
        ops.gemm(labelled(A), labelled(A, "cuda:1"))


@pytest.mark.parametrize("scale", [1e300, -1e39, 1e-60, float("inf"), float("nan")])
def test_a_scale_that_no_float_holds(scale):
    with pytest.raises(ValueError, match="range of a float"):
        ops.moe_route(labelled(A), 2, scale=scale)


@pytest.mark.parametrize("name", ["top_k", "groups", "top_groups"])
def test_a_count_that_no_integer_holds(name):
    with pytest.raises(ValueError, match=f"{name} is -1"):
        ops.moe_route(labelled(A), **{"top_k": 2, name: -1})
    with pytest.raises(TypeError, match=f"'{name}'"):
        ops.moe_route(labelled(A), **{"top_k": 2, name: 1 << 64})


@pytest.mark.parametrize("device", ["cpu", "cuda:x", torch.device("cpu"), -1, 1 << 32, 0.0])
def test_a_device_that_is_none(device):
    with pytest.raises((TypeError, ValueError), match="device is"):
        ops.preload(device)


def test_a_pytorch_device_is_understood():
    assert ordinal_of(torch.device("cuda", 3)) == 3


def test_deep_gemm_options_that_cannot_be_honoured():
    a, a_scale, b, b_scale = converted(labelled, operands("gemm_fp8"))
    a, b, d = (a, a_scale), (b, b_scale), labelled(meta(24, 64))
    for option in {"c": d}, {"alpha": 2.0}, {"recipe": (1, 1, 128)}, {"recipe_b": (1, 32)}:
        with pytest.raises(NotImplementedError, match=r"no (c|alpha|recipe)\b"):
            deep_gemm.fp8_gemm_nt(a, b, d, **option)
    with pytest.raises(ValueError, match="a_scale is torch.int32, as DeepGEMM packs"):
        deep_gemm.fp8_gemm_nt((a[0], labelled(meta(24, 2, dtype=INT32))), b, d)
    with pytest.raises(NotImplementedError, match="no FP4 operands"):
        deep_gemm.fp8_fp4_gemm_nt(a, (labelled(meta(64, 128, dtype=torch.int8)), b_scale), d)


def test_deep_gemm_alignments_that_cannot_be_honoured(monkeypatch):
    monkeypatch.setattr(deep_gemm, "_alignment", 128)  # so that it is put back
    with pytest.raises(ValueError, match="is 240; it must be a power of 2"):
        deep_gemm.set_mk_alignment_for_contiguous_layout(240)
    deep_gemm.set_mk_alignment_for_contiguous_layout(64)
    with pytest.raises(NotImplementedError, match="alignment of 64"):
        deep_gemm.m_grouped_bf16_gemm_nt_contiguous(A, A[None], A, ENDS)


@pytest.mark.parametrize(
    ("of_a", "of_b", "message"),
    [
        (meta(24, 3, dtype=FP32), meta(1, 2, dtype=FP32), r"\[24, 2\] for a scale per block"),
        (meta(24, 2, dtype=FP32), meta(1, 64, dtype=FP32), r"b_scale .* \[64, 1\] for one per row"),
        (meta(24, 1), meta(1, 2, dtype=FP32), "a_scale is torch.bfloat16"),
        (meta(1, 1, dtype=FP32).expand(24, 2), meta(1, dtype=FP32), "a_scale is expanded"),
    ],
)
def test_wrong_scales(of_a, of_b, message):
    a, _, b, _ = operands("gemm_fp8")
    with pytest.raises(ValueError, match=message):
        ops.gemm_fp8(*converted(labelled, (a, of_a, b, of_b)), out=labelled(meta(24, 64)))


def test_accumulating_needs_an_fp32_out():
    with pytest.raises(ValueError, match="out is None"):
        ops.gemm(A, A, accumulate=True)
    with pytest.raises(ValueError, match="out is torch.bfloat16 .* must be torch.float32"):
        ops.gemm(labelled(A), labelled(A), out=labelled(A), accumulate=True)
