"""The numeric suite's references stand for what vLLM and compressed-tensors dequantise to."""

import pytest
import torch
from compressed_tensors import quantization
from compressed_tensors.compressors.mxfp8.base import MXFP8QuantizationCompressor
from compressed_tensors.compressors.nvfp4.base import NVFP4PackedCompressor
from cubinet._check.suite import abi
from cubinet._check.suite.experts import Format, Matrices
from vllm.model_executor.layers.quantization.utils import (
    fp8_utils,
    mxfp8_utils,
    nvfp4_emulation_utils,
    quant_utils,
)

FP8 = torch.float8_e4m3fn


def layer(form):
    gate_up = Matrices(form, 3, 384, 256, abi.STACKED, "cpu")
    return gate_up, Matrices(form, 3, 256, 192, abi.UNGATED, "cpu")


def assert_exact(matrices, chunks):
    (_, *theirs), *rest = chunks
    assert not rest
    for ours, each in zip(matrices, theirs, strict=True):
        torch.testing.assert_close(each.double(), ours.exact, rtol=1e-6, atol=0)


@pytest.mark.parametrize("checkpoint", [abi.NVFP4_MODELOPT, abi.NVFP4_COMPRESSED_TENSORS])
def test_nvfp4_is_vllms(checkpoint):
    matrices = layer(Format(abi.NVFP4, checkpoint=checkpoint))
    arrays = [array for m in matrices for array in (m.values, m.scale, m.global_scales)]
    inverts = checkpoint == abi.NVFP4_COMPRESSED_TENSORS
    dequantize = nvfp4_emulation_utils.dequantize_nvfp4_moe_weights
    assert_exact(matrices, dequantize(*arrays, torch.float32, invert_global_scales=inverts))


def test_nvfp4_is_compressed_tensors():
    _, down = layer(Format(abi.NVFP4, checkpoint=abi.NVFP4_COMPRESSED_TENSORS))
    stored = {"weight_packed": down.values[1], "weight_scale": down.scale[1]}
    stored["weight_global_scale"] = down.global_scales[1:2]
    scheme = quantization.preset_name_to_scheme("NVFP4A16", ["Linear"])
    theirs = NVFP4PackedCompressor.decompress(stored, scheme)["weight"]
    torch.testing.assert_close(theirs.double(), down.exact[1], rtol=2**-7, atol=0)  # it is BF16


def test_mxfp8_is_vllms_and_compressed_tensors():
    _, down = layer(Format(abi.MXFP8))
    assert torch.equal(mxfp8_utils.dequant_mxfp8_to_bf16(down.values, down.scale), down.exact)
    stored = {"weight": down.values[1], "weight_scale": down.scale[1]}
    scheme = quantization.preset_name_to_scheme("MXFP8A16", ["Linear"])
    theirs = MXFP8QuantizationCompressor.decompress(stored, scheme)["weight"]
    assert torch.equal(theirs.double(), down.exact[1])


@pytest.mark.parametrize("side", [0, 32, 64])
def test_fp8_is_vllms(side):
    matrices = layer(
        Format(abi.FP8, FP8, abi.PER_BLOCK if side else abi.PER_PROJECTION, block_size=side)
    )
    key = quant_utils.kFp8StaticTensorSym
    if side:
        key = quant_utils.create_fp8_quant_key(
            static=True, group_shape=quant_utils.GroupShape(side, side)
        )
    chunks = fp8_utils.dequantize_fp8_moe_weights(
        *(array for each in matrices for array in (each.values, each.scale)),
        weight_key=key,
        num_w13_shards=2,
        weight_block_size=[side, side] if side else None,
        static_input_scales=False,
        out_dtype=torch.float32,
    )
    assert_exact(matrices, chunks)


def test_int4_for_fp8_rows_is_compressed_tensors():
    from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32

    down = Matrices(Format(abi.INT4, FP8, group_size=128), 1, 64, 256, abi.UNGATED, "cpu")
    values = unpack_from_int32(down.values[0], 4, torch.Size([64, 256]))
    args = quantization.QuantizationArgs(num_bits=4, group_size=128)
    theirs = quantization.dequantize(values, down.scale[0].float(), None, args)
    assert torch.equal(theirs.double(), down.exact[0])
