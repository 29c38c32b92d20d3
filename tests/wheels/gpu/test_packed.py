"""Packed experts hold, to the bit, what the projects that define their formats say they hold."""

import pytest

torch = pytest.importorskip("torch")

import cubinet.torch as ops  # noqa: E402

SIZE = 320
FP8 = torch.float8_e4m3fn


def matrix_in(identity, down, dtype, rows_at_once):
    """Reads `down` back through a layer whose first half passes one-hot tokens on."""
    x = torch.eye(SIZE, device="cuda", dtype=dtype)
    ids = torch.zeros(rows_at_once, 1, device="cuda", dtype=torch.int32)
    settings = {"activation": "relu2", "gating": "none"}
    parts = [ops.moe(r, ids, ids + 1.0, identity, down, **settings) for r in x.split(rows_at_once)]
    return torch.cat(parts).T


both_paths = pytest.mark.parametrize("rows_at_once", [8, SIZE])


@both_paths
@pytest.mark.parametrize("rows", [torch.bfloat16, torch.float8_e4m3fn])
def test_mxfp4_is_transformers(rows, rows_at_once):
    mxfp4 = pytest.importorskip("transformers.integrations.mxfp4")
    blocks = torch.randint(256, (1, SIZE, SIZE // 32, 16), device="cuda", dtype=torch.uint8)
    scales = torch.randint(12, blocks.shape[:3], device="cuda", dtype=torch.uint8)
    scales += torch.randint(60, 180, (1, SIZE, 1), device="cuda", dtype=torch.uint8)
    ones = 2 * torch.eye(SIZE, device="cuda", dtype=torch.uint8)[None]
    ones = ones[..., ::2] | ones[..., 1::2] << 4
    identity = ops.pack_mxfp4(ones, torch.full_like(scales, 127), gating="none", rows=rows)
    down = ops.pack_mxfp4(blocks, scales, gating="none", rows=rows)
    expected = mxfp4.convert_moe_packed_tensors(blocks, scales)[0].T
    assert torch.equal(matrix_in(identity, down, torch.bfloat16, rows_at_once), expected)


def random_int4(dtype, with_zero_points):
    """Signed values, scales and zero points, and the same for the identity."""
    values = torch.randint(-8, 8, (SIZE, SIZE), device="cuda", dtype=torch.int8)
    scales = (torch.rand(SIZE, SIZE // 64, device="cuda") + 0.01).to(dtype)
    zeros = torch.randint_like(scales, -8, 8, dtype=torch.int8) if with_zero_points else None
    ones = torch.eye(SIZE, device="cuda", dtype=torch.int8)
    identity = ones, torch.ones_like(scales), None if zeros is None else torch.zeros_like(zeros)
    return (values, scales, zeros), identity


def dequantized(values, scales, zeros):
    quantization = pytest.importorskip("compressed_tensors.quantization")
    args = quantization.QuantizationArgs(num_bits=4, group_size=64, symmetric=zeros is None)
    return quantization.dequantize(values, scales, zeros, args)


@both_paths
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("with_zero_points", [False, True])
def test_int4_is_compressed_tensors(dtype, with_zero_points, rows_at_once):
    helpers = pytest.importorskip("compressed_tensors.compressors.pack_quantized.helpers")

    def packed(values, scales, zeros):
        if zeros is not None:
            zeros = helpers.pack_to_int32(zeros, 4, packed_dim=0).contiguous()[None]
        values = helpers.pack_to_int32(values, 4)[None]
        return ops.pack_int4(values, scales[None], zeros, gating="none")

    down, identity = random_int4(dtype, with_zero_points)
    result = matrix_in(packed(*identity), packed(*down), dtype, rows_at_once)
    assert torch.equal(result, dequantized(*down))


@pytest.mark.parametrize("checkpoint", ["gptq_v2", "awq"])
def test_int4_is_laid_out_as_vllm_has_it(checkpoint):
    utils = pytest.importorskip("vllm.model_executor.layers.quantization.utils.quant_utils")
    awq = checkpoint == "awq"

    def packed(values, scales, zeros):
        values, zeros = (signed.T.int() + 8 for signed in (values, zeros))
        values = (utils.awq_pack if awq else utils.gptq_pack)(values, 4, *values.shape)
        zeros = (utils.awq_pack if awq else utils.pack_cols)(zeros, 4, *zeros.shape)
        arrays = (array.contiguous()[None] for array in (values, scales.T, zeros))
        return ops.pack_int4(*arrays, gating="none", checkpoint=checkpoint)

    down, identity = random_int4(torch.float16, with_zero_points=True)
    result = matrix_in(packed(*identity), packed(*down), torch.float16, SIZE)
    assert torch.equal(result, dequantized(*down))


def test_a_compiled_layer_takes_packed_experts():
    values = torch.randint(256, (4, 64, 32), device="cuda", dtype=torch.uint8)
    scales = torch.full((4, 64, 2), 123, device="cuda", dtype=torch.uint8)
    gate_up = ops.pack_mxfp4(values, scales, gating="interleaved")
    down = ops.pack_mxfp4(
        values[..., :16].contiguous(), scales[..., :1].contiguous(), gating="none"
    )
    x = torch.randn(20, 64, device="cuda", dtype=torch.bfloat16)
    weights, ids = torch.rand(20, 4, device="cuda").topk(2)

    def layer(x):
        return ops.moe(x, ids, weights, gate_up, down, gating="interleaved", activation="gpt_oss")

    assert layer(x).any()
    assert torch.equal(torch.compile(layer, fullgraph=True, backend="aot_eager")(x), layer(x))
    with pytest.raises(ValueError, match="gate_up was packed as 64 x 64 with gating='interleaved'"):
        ops.moe(x, ids, weights, gate_up, down)


@both_paths
@pytest.mark.parametrize("rows", [torch.bfloat16, torch.float16])
def test_nvfp4_is_compressed_tensors(rows, rows_at_once):
    nvfp4 = pytest.importorskip("compressed_tensors.compressors.nvfp4.base")
    quantization = pytest.importorskip("compressed_tensors.quantization")
    values = torch.randint(256, (SIZE, SIZE // 2), device="cuda", dtype=torch.uint8)
    scales = torch.randint(127, (SIZE, SIZE // 16), device="cuda", dtype=torch.uint8).view(FP8)
    factor = torch.tensor([4.0], device="cuda")  # a power of two, so that neither side rounds
    ones = 2 * torch.eye(SIZE, device="cuda", dtype=torch.uint8)
    ones = ones[:, ::2] | ones[:, 1::2] << 4

    def packed(values, scales):
        settings = {"gating": "none", "checkpoint": "compressed-tensors", "rows": rows}
        return ops.pack_nvfp4(values[None], scales[None], factor, **settings)

    identity = packed(ones, torch.full(scales.shape, 4.0, device="cuda").to(FP8))
    stored = {"weight_packed": values, "weight_scale": scales, "weight_global_scale": factor}
    scheme = quantization.preset_name_to_scheme("NVFP4A16", ["Linear"])
    expected = nvfp4.NVFP4PackedCompressor.decompress(stored, scheme)["weight"]
    result = matrix_in(identity, packed(values, scales), rows, rows_at_once)
    assert torch.equal(result.float(), expected.float())


@both_paths
def test_mxfp8_is_vllms(rows_at_once):
    utils = pytest.importorskip("vllm.model_executor.layers.quantization.utils.mxfp8_utils")
    values = (torch.randn(1, SIZE, SIZE, device="cuda") * 50).to(FP8)
    scales = torch.randint(100, 140, (1, SIZE, SIZE // 32), device="cuda", dtype=torch.uint8)
    ones = torch.eye(SIZE, device="cuda")[None].to(FP8)
    identity = ops.pack_mxfp8(ones, torch.full_like(scales, 127), gating="none")
    down = ops.pack_mxfp8(values, scales, gating="none")
    result = matrix_in(identity, down, torch.bfloat16, rows_at_once)
    assert torch.equal(result, utils.dequant_mxfp8_to_bf16(values, scales)[0])
