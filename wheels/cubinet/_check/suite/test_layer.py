"""Whole MoE layers, in every format and with every setting."""

import pytest
import torch

from cubinet._check.suite import abi
from cubinet._check.suite.experts import Format, Layer, choices
from cubinet._check.suite.library import FP8, Ops
from cubinet._check.suite.problems import normal, scaled, worst_error
from cubinet._check.suite.test_moe import best, quantized, routing

BF16, FP16 = torch.bfloat16, torch.float16
# By the rows' type. FP8 activations are rounded to four bits, twice.
TOLERANCE = {BF16: 0.03, FP16: 0.004, FP8: 0.3}

PLAIN = {"bf16": Format(abi.BF16), "fp16": Format(abi.FP16, FP16), "fp8": Format(abi.FP8, FP8)}
# One for each compiled format.
KERNELS = PLAIN | {
    "mxfp4": Format(abi.MXFP4),
    "mxfp4-fp8": Format(abi.MXFP4, FP8),
    "int4": Format(abi.INT4, group_size=32),
    "int4-zeros": Format(abi.INT4, group_size=32, zero_points=True),
    "int4-fp16-awq": Format(abi.INT4, FP16, checkpoint=abi.AWQ, group_size=64, zero_points=True),
    "int4-fp8": Format(abi.INT4, FP8, group_size=-1),
    "nvfp4": Format(abi.NVFP4, checkpoint=abi.NVFP4_MODELOPT),
    "nvfp4-fp16": Format(abi.NVFP4, FP16, checkpoint=abi.NVFP4_COMPRESSED_TENSORS),
    "nvfp4-fp8": Format(abi.NVFP4, FP8, checkpoint=abi.NVFP4_MODELOPT),
    "mxfp8": Format(abi.MXFP8),
    "mxfp8-fp8": Format(abi.MXFP8, FP8),
    "fp8-64": Format(abi.FP8, FP8, block_size=64),
    "fp8-32": Format(abi.FP8, FP8, block_size=32),
}
SCALES = {
    "fp8-64-ue8m0": Format(abi.FP8, FP8, scale_type=abi.UE8M0, block_size=64),
    "fp8-32-ue8m0": Format(abi.FP8, FP8, scale_type=abi.UE8M0, block_size=32),
    "fp8-projections": Format(abi.FP8, FP8, abi.PER_PROJECTION),
    "int4-fp8-128": Format(abi.INT4, FP8, group_size=128),
    "int4-fp8-gptq": Format(abi.INT4, FP8, checkpoint=abi.GPTQ, group_size=384),
    "fp8-ue8m0": Format(abi.FP8, FP8, scale_type=abi.UE8M0),
    "fp8-rows": Format(abi.FP8, FP8, abi.PER_ROW),
    "fp8-rows-ue8m0": Format(abi.FP8, FP8, abi.PER_ROW, abi.UE8M0),
    "fp8-tensor": Format(abi.FP8, FP8, abi.PER_TENSOR),
    "int4-rows": Format(abi.INT4, group_size=-1),
    "int4-gptq": Format(abi.INT4, FP16, checkpoint=abi.GPTQ, group_size=128, zero_points=True),
    "int4-gptq-v2": Format(abi.INT4, checkpoint=abi.GPTQ_V2, group_size=384, zero_points=True),
}


def over(formats: dict[str, Format]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("form", formats.values(), ids=formats.keys())


both_families = pytest.mark.parametrize("flags", [0, abi.PORTABLE])
# With 12 experts and 4 choices, these reach the kernel for a few tokens, and tiles of any width.
TOKENS = (1, 8, 9, 37, 70, 110, 1500)


def tolerance_of(form: Format) -> float:
    rounds_weights = form.type == abi.NVFP4 and form.rows == FP8
    return TOLERANCE[form.rows] * (1.3 if rounds_weights else 1)


def check(layer: Layer, tokens: slice = slice(None), outliers: float = 1) -> None:
    """`outliers` widens the bound on the worst element, but not that on the whole result."""
    layer.run()
    first, reference = layer.out.clone(), layer.reference(tokens)
    tolerance = tolerance_of(layer.format)
    error = (first[tokens] - reference).norm()
    sizes = f"{len(first)} tokens, relative error {error / reference.norm():.4f}"
    assert worst_error(first[tokens], reference) < outliers * tolerance, sizes
    assert error <= tolerance / 4 * reference.norm(), sizes
    assert layer.canvas[:, :, -8:].isnan().all()
    layer.run()
    assert torch.equal(layer.out, first)


def check_every_size(layer: Layer, counts: tuple[int, ...] = TOKENS) -> None:
    for tokens in counts:
        ids, weights = choices(tokens + 1, 15, 4, skew=1)
        ids -= 1  # some are -1, and some are not local
        layer.feed(ids[:tokens], weights[:tokens])
        check(layer)


@over(KERNELS)
@pytest.mark.parametrize("flags", [0, abi.PORTABLE, abi.NO_OVERLAP])
def test_layer(ops: Ops, form: Format, flags: int) -> None:
    ops.flags = flags
    check_every_size(Layer(ops, form, 12, 576, 320), (0, *TOKENS))


@over(SCALES)
@both_families
def test_layer_with_other_scales(ops: Ops, form: Format, flags: int) -> None:
    ops.flags = flags
    check_every_size(Layer(ops, form, 12, 1152, 384), (3, 37, 700))


@over(KERNELS)
@both_families
def test_gpt_oss_layer(ops: Ops, form: Format, flags: int) -> None:
    ops.flags = flags
    settings = {"gating": abi.INTERLEAVED, "activation": abi.GPT_OSS, "limit": 1.5, "biased": True}
    check_every_size(Layer(ops, form, 12, 2880, 704, **settings), (5, 37, 700))  # type: ignore[arg-type]


@over({name: KERNELS[name] for name in ("fp16", "fp8", "mxfp4-fp8", "int4")})
@both_families
@pytest.mark.parametrize("gating", [abi.STACKED, abi.UNGATED])
@pytest.mark.parametrize("activation", [abi.SILU, abi.GELU, abi.GELU_TANH, abi.RELU2])
def test_layer_activations(
    ops: Ops, form: Format, flags: int, gating: int, activation: int
) -> None:
    ops.flags = flags
    layer = Layer(ops, form, 12, 256, 416, gating=gating, activation=activation, biased=True)
    check_every_size(layer, (2, 300))


@over({name: KERNELS[name] for name in ("fp16", "fp8", "mxfp4")})
@both_families
@pytest.mark.parametrize("caps", [(4, 25), (0.7, 0), (1, 0.5)], ids=str)
def test_layer_with_situ(ops: Ops, form: Format, flags: int, caps: tuple[float, float]) -> None:
    ops.flags = flags
    check_every_size(Layer(ops, form, 12, 256, 416, activation=abi.SITU, caps=caps), (2, 300))


@over(KERNELS)
@pytest.mark.parametrize("tokens", [7, 60, 500])
def test_layer_of_many_small_experts(ops: Ops, form: Format, tokens: int) -> None:
    layer = Layer(ops, form, 200, 384, 256, biased=True)
    layer.feed(*choices(tokens, 200, 4 if tokens > 100 else 20, skew=1))
    check(layer)


@over(KERNELS)
@pytest.mark.parametrize("experts", [20, 1100])
def test_layer_with_tiles_of_every_height(ops: Ops, form: Format, experts: int) -> None:
    """Results are stored in other ways beyond some heights. Most experts get no row."""
    counts = torch.tensor(
        [1, 8, 9, 17, 32, 33, 49, 65, 112, 113, 128, 129, 144, 145, 160, 161, 500]
    )
    ids = torch.randperm(experts)[: len(counts)].repeat_interleave(counts)
    ids = ids[torch.randperm(len(ids)), None].cuda()
    layer = Layer(ops, form, experts, 384, 128)
    layer.feed(ids, torch.ones(ids.shape, device="cuda"))
    # With one narrow expert, a few activations make a token's result, and no errors average out.
    check(layer, outliers=1.5)


@over({name: (KERNELS | SCALES)[name] for name in ("fp8-64", "fp8-32", "fp8-32-ue8m0")})
@both_families
@pytest.mark.parametrize(("hidden", "intermediate"), [(32, 16), (1056, 208), (288, 96)])
def test_small_blocks_of_odd_sizes(
    ops: Ops, form: Format, flags: int, hidden: int, intermediate: int
) -> None:
    ops.flags = flags
    layer = Layer(ops, form, 12, hidden, intermediate)
    for tokens in 8, 200:
        layer.feed(*choices(tokens, 12, 4))
        layer.run()
        reference = layer.reference()
        assert (layer.out - reference).norm() < TOLERANCE[FP8] / 4 * reference.norm()


@over(PLAIN)
@pytest.mark.parametrize(("hidden", "intermediate"), [(32, 16), (1056, 208), (272, 144)])
def test_layer_of_odd_sizes(ops: Ops, form: Format, hidden: int, intermediate: int) -> None:
    layer = Layer(ops, form, 12, hidden, intermediate)
    ids, weights = choices(200, 12, 4)
    for tokens in 4, 200:
        layer.feed(ids[:tokens], weights[:tokens])
        layer.run()
        reference = layer.reference()
        assert (layer.out - reference).norm() < TOLERANCE[form.rows] / 4 * reference.norm()


@over(KERNELS)
@both_families
@pytest.mark.parametrize("tokens", [8, 700])
def test_layer_with_every_choice_on_one_expert(
    ops: Ops, form: Format, flags: int, tokens: int
) -> None:
    ops.flags = flags
    layer = Layer(ops, form, 12, 256, 512)
    layer.feed(torch.full((tokens, 2), 5, device="cuda"), torch.rand(tokens, 2, device="cuda"))
    check(layer)


@over({name: KERNELS[name] for name in ("bf16", "fp8", "mxfp4")})
@pytest.mark.parametrize("hidden", [64, 2048, 2880, 4352, 7168])
def test_few_tokens_however_the_blocks_share_slabs(ops: Ops, form: Format, hidden: int) -> None:
    layer = Layer(ops, form, 24, hidden, 384, biased=True)
    for tokens, top_k in (1, 1), (1, 8), (3, 11), (8, 16):
        ids, weights = choices(tokens, 24, top_k)
        ids[:, top_k // 2 :: 3] = ids[:, :1].clone()  # a token may choose an expert again
        layer.feed(ids, weights)
        check(layer)


@over({name: KERNELS[name] for name in ("fp8", "mxfp4")})
@pytest.mark.parametrize("tokens", [1, 8])
def test_few_tokens_back_to_back_in_one_workspace(ops: Ops, form: Format, tokens: int) -> None:
    layer, calls = Layer(ops, form, 32, 2048, 256), []
    for _ in range(12):
        layer.feed(*choices(tokens, 40, 8))
        layer.run()
        calls.append((layer.args, layer.out, layer.out.clone(), layer.ids, layer.weights))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for args, *_ in calls:
            args.workspace = layer.workspace.data_ptr()
            ops.call("moe", args)
    for _ in range(20):
        for _, out, *_ in calls:
            out.fill_(torch.nan)
        graph.replay()
        assert all(torch.equal(out, alone) for _, out, alone, *_ in calls)


@over({name: KERNELS[name] for name in ("bf16", "fp8", "mxfp4", "nvfp4-fp8")})
@pytest.mark.parametrize("cap", [0, 7, 40])
@pytest.mark.parametrize(("hidden", "intermediate"), [(96, 4128), (1056, 1440), (12288, 32)])
def test_few_tokens_however_the_workers_share_steps(
    ops: Ops, form: Format, cap: int, hidden: int, intermediate: int
) -> None:
    ops.max_sms = cap
    layer = Layer(ops, form, 20, hidden, intermediate, gating=abi.INTERLEAVED, biased=True)
    for tokens, top_k in (1, 1), (1, 16), (2, 5), (7, 6):
        layer.feed(*choices(tokens, 20, top_k))
        check(layer)


@over({name: KERNELS[name] for name in ("fp8", "mxfp4")})
def test_few_tokens_on_two_streams_at_once(ops: Ops, form: Format) -> None:
    """Each launch needs the whole GPU, and an urgent one must not get a part of it."""
    layers = [Layer(ops, form, 16, 2048, 512) for _ in range(2)]
    streams = [torch.cuda.Stream(priority=priority) for priority in (0, -1)]
    busy, alone = normal(768, 768), []
    for layer, tokens in zip(layers, (8, 1), strict=True):
        layer.feed(*choices(tokens, 16, 4))
        layer.run()
        alone.append(layer.out.clone())
        layer.out.fill_(torch.nan)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for layer, stream in zip(layers, streams, strict=True):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(20):
                    busy.neg_()
                    layer.run()
        for stream in streams:
            torch.cuda.current_stream().wait_stream(stream)
    for _ in range(50):
        graph.replay()
    assert all(torch.equal(layer.out, out) for layer, out in zip(layers, alone, strict=True))


@over(KERNELS)
@pytest.mark.parametrize("tokens", [3, 40])
def test_layer_with_no_local_choice(ops: Ops, form: Format, tokens: int) -> None:
    layer = Layer(ops, form, 12, 256, 128)
    ids = torch.full((tokens, 2), -1, device="cuda", dtype=torch.int32)
    layer.feed(ids, torch.full((tokens, 2), torch.nan, device="cuda"))
    layer.run()
    assert (layer.out == 0).all()


@over(KERNELS)
@pytest.mark.parametrize("tokens", [6, 300])
def test_a_token_of_nan_spoils_no_other(ops: Ops, form: Format, tokens: int) -> None:
    layer = Layer(ops, form, 4, 576, 320)
    layer.feed(*choices(tokens, 4, 2))
    layer.x[0] = torch.nan
    layer.run()
    assert layer.out[0].isnan().all()
    assert worst_error(layer.out[1:], layer.reference(slice(1, None))) < tolerance_of(form)


@over({name: KERNELS[name] for name in ("fp8", "mxfp4-fp8", "int4-fp8", "fp8-32")})
def test_fp8_rows_of_any_size_and_with_outliers(ops: Ops, form: Format) -> None:
    layer = Layer(ops, form, 4, 1024, 512)
    layer.feed(*choices(300, 4, 2))
    layer.x[::2, 77] *= 1000
    layer.x *= torch.logspace(-4, 3, 300, device="cuda").to(BF16)[:, None]
    layer.x[5] = 0
    layer.run()
    reference = layer.reference()
    assert ((layer.out - reference).norm(dim=1) <= 0.15 * reference.norm(dim=1)).all()
    layer.x[9, 0] = torch.inf
    layer.run()
    assert not layer.out[9].isfinite().any()


@pytest.mark.parametrize("outlier", [1, 60])
def test_fp8_rows_lose_no_more_than_with_fp32_scales(ops: Ops, outlier: int) -> None:
    layer = Layer(ops, PLAIN["fp8"], 4, 1024, 512)
    layer.feed(*choices(600, 4, 2))
    layer.x[:, 77] *= outlier
    layer.run()
    exact = layer.reference()
    with_fp32_scales = layer.reference(rounded=lambda rows: scaled(*quantized(rows)))
    assert (layer.out - exact).norm() < 1.04 * (with_fp32_scales - exact).norm()


def test_wide_fp8_experts_with_many_rows(ops: Ops) -> None:
    layer = Layer(ops, PLAIN["fp8"], 3, 5120, 2048)
    layer.feed(*choices(900, 3, 2))
    check(layer)


@over({name: KERNELS[name] for name in ("bf16", "fp8", "mxfp4")})
@both_families
@pytest.mark.parametrize(("tokens", "top_k"), [(8, 16), (2, 32), (3000, 10)])
def test_layer_with_an_expert_map(
    ops: Ops, form: Format, flags: int, tokens: int, top_k: int
) -> None:
    ops.flags = flags
    layer = Layer(ops, form, 300, 128, 128)
    expert_map = torch.randperm(600, device="cuda", dtype=torch.int32).sub(300).clamp(min=-1)
    ids, weights = choices(tokens, 610, top_k, skew=0.5)
    layer.feed(ids.int() - 5, weights.to(BF16), expert_map)
    check(layer)


@over(KERNELS)
@pytest.mark.parametrize("cap", [1, 3])
def test_layer_on_few_sms(ops: Ops, form: Format, cap: int) -> None:
    ops.max_sms = cap
    check_every_size(Layer(ops, form, 12, 576, 320), (2, 400))


@over(KERNELS)
@pytest.mark.parametrize("tokens", [4, 200])
def test_layer_in_place(ops: Ops, form: Format, tokens: int) -> None:
    layer = Layer(ops, form, 12, 576, 320)
    layer.feed(*choices(tokens, 12, 4))
    layer.run()
    layer.args.out = layer.args.x
    layer.run()
    assert torch.equal(layer.x, layer.out)


@over(KERNELS)
@pytest.mark.parametrize("tokens", [5, 90])
def test_a_graph_of_routing_and_layer_follows_new_logits(
    ops: Ops, form: Format, tokens: int
) -> None:
    layer, logits = Layer(ops, form, 16, 256, 128), normal(tokens, 16)
    route, ids, weights = routing(logits, 2)
    layer.feed(ids, weights)
    layer.route_by(route)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        layer.run()
    for _ in range(3):
        logits.normal_()
        graph.replay()
        assert torch.equal(ids.long(), best(logits, 2))
        assert worst_error(layer.out, layer.reference()) < tolerance_of(form)


@over({name: KERNELS[name] for name in ("bf16", "fp8", "mxfp4")})
@both_families
def test_layer_with_offsets_past_two_to_the_31(ops: Ops, form: Format, flags: int) -> None:
    ops.flags = flags
    layer = Layer(ops, form, 8, 7168, 128)
    layer.feed(*choices(37_450, 8, 8))
    check(layer, slice(-300, None))
