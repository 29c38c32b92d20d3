"""Each format's weights one by one, and tokens that arrive in FP8."""

import pytest
import torch
from torch import Tensor

from cubinet._check.suite import abi
from cubinet._check.suite.experts import Format, Layer, Matrices, choices
from cubinet._check.suite.library import FP8, Ops
from cubinet._check.suite.problems import scaled
from cubinet._check.suite.test_layer import KERNELS, PLAIN, SCALES, both_families, check, over
from cubinet._check.suite.test_moe import quantized

QUANTIZED = {name: form for name, form in (KERNELS | SCALES).items() if form.type > abi.FP16}


def where_wrong(wrong: Tensor, result: Tensor, exact: Tensor) -> str:
    places = wrong.nonzero()
    rows, columns = places.T
    first = [(r, c, result[r, c].item(), exact[r, c].item()) for r, c in places[:6].tolist()]
    return (
        f"{len(places)} of {wrong.numel()} are wrong, in the rows {(rows % 32).unique().tolist()} "
        f"of each 32, the columns {(columns % 32).unique().tolist()} of each 32, and the runs "
        f"{(columns // 32).unique().tolist()}. (row, column, result, exact): {first}"
    )


@over(QUANTIZED)
@both_families
@pytest.mark.parametrize("at_once", [8, 384])
def test_each_weight_is_read_back(ops: Ops, form: Format, flags: int, at_once: int) -> None:
    """Through a layer whose first half passes one-hot tokens on."""
    ops.flags, size = flags, 384
    layer = Layer(ops, form, 1, size, size, gating=abi.UNGATED, activation=abi.RELU2)
    layer.gate_up = Matrices.identity(form, size)
    layer.gate_up.pack(ops)
    ids = torch.zeros(at_once, 1, device="cuda", dtype=torch.int32)
    layer.feed(ids, ids + 1.0)
    parts = []
    for tokens in torch.eye(size, device="cuda").split(at_once):
        layer.x.copy_(tokens)
        layer.run()
        parts.append(layer.out.double())
    result, exact = torch.cat(parts).T, layer.down.exact[0]
    # FP8 rows have rounded scales, and NVFP4 is itself rounded for them.
    tolerance = 0.008 if form.rows != FP8 else 0.07 if form.type == abi.NVFP4 else 0.02
    bound = tolerance * exact.abs() + exact.abs().amax(1, keepdim=True) * 2**-12 * (
        form.rows == FP8
    )
    wrong = ~((result - exact).abs() <= bound + 2**-24)
    assert not wrong.any(), where_wrong(wrong, result, exact)


def send_in_fp8(layer: Layer, scaling: int, scale_type: int) -> None:
    """The layer gets its tokens as E4M3, and its reference what those stand for."""
    x, args = layer.x, layer.args
    scale = {
        abi.PER_BLOCK: quantized(x)[1].T.contiguous().T,
        abi.PER_ROW: x.float().abs().amax(1, keepdim=True) / 448,
        abi.PER_TENSOR: x.float().abs().max().view(1, 1) / 300,
    }[scaling]
    held = scale
    if scale_type == abi.UE8M0:
        scale = scale.log2().ceil().exp2()
        held = (scale.log2().round() + 127).to(torch.uint8)
    spread = scaled(torch.ones_like(x), scale.expand(len(x), -(-x.shape[1] // 128)))
    padded = torch.nn.functional.pad(x / spread, (0, 16), value=torch.nan).to(FP8)
    layer.x = padded[:, :-16].double() * spread
    args.held = padded, held
    args.x, args.x_stride, args.x_type = padded.data_ptr(), padded.stride(0), abi.FP8
    args.x_scale, args.x_scaling, args.x_scale_type = held.data_ptr(), scaling, scale_type
    args.x_scale_row_stride, args.x_scale_block_stride = held.stride()
    layer.give_workspace()


@over({name: KERNELS[name] for name in ("fp16", "fp8", "fp8-64", "nvfp4", "int4-fp8")})
@both_families
@pytest.mark.parametrize("scaling", [abi.PER_BLOCK, abi.PER_ROW, abi.PER_TENSOR])
@pytest.mark.parametrize("scale_type", [abi.FP32, abi.UE8M0])
def test_tokens_may_arrive_in_fp8(
    ops: Ops, form: Format, flags: int, scaling: int, scale_type: int
) -> None:
    ops.flags = flags
    layer = Layer(ops, form, 6, 576, 320)
    for tokens in 5, 300:
        layer.feed(*choices(tokens, 6, 2))
        layer.x *= torch.linspace(0.2, 2, 576, device="cuda") * torch.rand_like(layer.x[:, :1]).add(
            1
        )
        send_in_fp8(layer, scaling, scale_type)
        check(layer)


@pytest.mark.parametrize("scaling", [abi.PER_BLOCK, abi.PER_ROW, abi.PER_TENSOR])
def test_fp8_experts_round_no_token_twice(ops: Ops, scaling: int) -> None:
    layer = Layer(ops, PLAIN["fp8"], 4, 1024, 512)
    layer.feed(*choices(600, 4, 2))
    send_in_fp8(layer, scaling, abi.FP32)
    layer.run()
    exact = layer.reference()
    once = layer.reference(rounded=lambda r: r if r.shape[1] == 1024 else scaled(*quantized(r)))
    assert (layer.out - exact).norm() < 1.15 * (once - exact).norm()
