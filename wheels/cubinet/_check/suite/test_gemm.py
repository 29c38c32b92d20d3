"""Every plan of dense and grouped GEMMs."""

import ctypes
import json
import subprocess
import threading
from pathlib import Path

import pytest
import torch

from cubinet._check.suite import abi
from cubinet._check.suite.library import FP8, Ops, Plan, filled
from cubinet._check.suite.problems import NAN, Gemm, Scaling, normal, worst_error

BF16, FP16 = torch.bfloat16, torch.float16
# About twice the rounding of the result. FP8 tensor cores also add with fewer bits than FP32's.
TOLERANCE = {BF16: 6e-3, FP16: 1e-3, FP8: 1e-2}
GROUPED = [abi.OFFSETS, abi.SEGMENTS, abi.MASKED]

every_type = pytest.mark.parametrize("dtype", [BF16, FP16, FP8], ids=["bf16", "fp16", "fp8"])
every_layout = pytest.mark.parametrize("layout", GROUPED, ids=["offsets", "segments", "masked"])


def on_hopper(plans: list[Plan]) -> bool:
    return plans[0].implementation == "hopper"


def check_plans(ops: Ops, gemm: Gemm, plans: list[Plan] | None = None) -> list[Plan]:
    """Each plan is right, writes nothing else, and gives the same bits twice."""
    reference, real = gemm.reference(), gemm.owner >= 0
    plans = plans or ops.plans(gemm.args)
    for plan in plans:
        results = []
        for _ in range(2):
            gemm.canvas.fill_(-7)
            gemm.d[real] = NAN if gemm.before is None else gemm.before
            gemm.run(ops, plan.rank)
            results.append(gemm.d[real])
        # On Blackwell, SwiGLU's gates are rounded too.
        roundings = 2 if plan.implementation == "blackwell" and gemm.epilogue == abi.SWIGLU else 1
        exact = gemm.d.dtype == torch.float32 and gemm.a.dtype != FP8
        tolerance = 1e-4 if exact else roundings * TOLERANCE[gemm.a.dtype]
        assert worst_error(results[0], reference) < tolerance, plan
        assert torch.equal(*results), plan
        gemm.d[real] = -7
        assert (gemm.canvas == -7).all(), plan
    return plans


@every_type
@pytest.mark.parametrize(
    ("m", "n", "k", "extras"),
    [
        (1, 8, 16, False),
        (1, 576, 2880, True),
        (23, 2112, 192, False),
        (100, 136, 1168, True),
        (129, 2880, 2880, False),
        (2300, 2120, 400, True),
    ],
)
def test_dense(ops: Ops, dtype: torch.dtype, m: int, n: int, k: int, extras: bool) -> None:
    check_plans(ops, Gemm(dtype, [m], n, k, bias=extras, pad=16 * extras))


@pytest.mark.parametrize("m", [53, 72, 115, 130, 150, 200, 213, 232, 247])
def test_narrowed_tiles(ops: Ops, m: int) -> None:
    gemm = Gemm(BF16, [m], 392, 1168, bias=True, pad=16)
    plans = ops.plans(gemm.args)
    narrowed = [plan for plan in plans if plan.used[1] < int(plan.params["tile.columns"])]
    assert narrowed or not on_hopper(plans)
    check_plans(ops, gemm, narrowed)


def helped_plans(ops: Ops, gemm: Gemm) -> list[Plan]:
    """Or the best plan, on a GPU that has none."""
    plans = ops.plans(gemm.args)
    helped = [plan for plan in plans if plan.helped_parts]
    assert helped or not on_hopper(plans)
    return helped or plans[:1]


@every_type
@pytest.mark.parametrize(("m", "n", "cap"), [(200, 1096, 0), (333, 1288, 0), (333, 1288, 22)])
def test_helped_tiles(ops: Ops, dtype: torch.dtype, m: int, n: int, cap: int) -> None:
    """Under the cap, there are whole waves first, and helpers take several parts in turn."""
    ops.max_sms = cap
    gemm = Gemm(dtype, [m], n, 8208, bias=True, pad=16)
    check_plans(ops, gemm, helped_plans(ops, gemm))
    gemm.write_fp32(accumulate=True)
    if dtype == FP8:
        gemm.rescale(*SCALINGS["ue8m0-mixed"])
    check_plans(ops, gemm, helped_plans(ops, gemm))


def test_helped_graphs_on_two_streams_follow_their_data(ops: Ops) -> None:
    """Each launch wants most of the GPU, and finds the last one's sums in its workspace."""
    gemms = [Gemm(BF16, [200], 4096, 8192) for _ in range(2)]
    plan = max(helped_plans(ops, gemms[0]), key=lambda plan: plan.blocks)
    graphs, streams, first = [], [], []
    for gemm in gemms:
        gemm.run(ops, plan.rank)
        first.append(gemm.d.clone())
        graphs.append(torch.cuda.CUDAGraph())
        streams.append(torch.cuda.Stream())
        with torch.cuda.graph(graphs[-1]):
            for _ in range(8):
                gemm.a.neg_()
                gemm.run(ops, plan.rank)
    for gemm in gemms:
        gemm.d.fill_(NAN)
    torch.cuda.synchronize()
    for _ in range(8):
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
    torch.cuda.synchronize()
    assert all(torch.equal(gemm.d, wanted) for gemm, wanted in zip(gemms, first, strict=True))


@pytest.mark.parametrize("lacking", [0, 1, 1 << 30])
def test_a_dense_gemm_keeps_to_its_workspace(ops: Ops, lacking: int) -> None:
    gemm, asked = Gemm(BF16, [200], 4096, 14336), ctypes.c_size_t()
    gemm.args.split_in_workspace = 1
    ops.call("gemm_workspace", gemm.args, asked)
    size = max(asked.value - lacking, 0)
    memory = torch.full((1 + size + (1 << 20),), 255, dtype=torch.uint8, device="cuda")
    gemm.args.workspace, gemm.args.workspace_size = memory[1:].data_ptr(), size
    ops.call("gemm", gemm.args)
    assert worst_error(gemm.d, gemm.reference()) < TOLERANCE[BF16]
    assert memory[0] == 255 and (memory[1 + size :] == 255).all()


@every_type
@every_layout
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    ("counts", "n", "k", "extras"),
    [
        ([0, 1, 300, 0, 0, 17, 128, 65, 0], 592, 448, True),
        ([0, 0, 700, 0], 2880, 192, False),
        ([i * i % 7 for i in range(1100)], 16, 16, False),
        ([128, 4224, 256, 4097, 8192], 48, 272, True),
    ],
    ids=["ragged", "one-expert", "many-experts", "long"],
)
def test_grouped(
    ops: Ops,
    dtype: torch.dtype,
    layout: int,
    fused: bool,
    counts: list[int],
    n: int,
    k: int,
    extras: bool,
) -> None:
    epilogue = (abi.DGLU if dtype == FP8 else abi.SWIGLU) if fused else abi.NO_EPILOGUE
    check_plans(ops, Gemm(dtype, counts, n, k, layout, epilogue, bias=extras, pad=16 * extras))


SCALINGS = {
    "rows": (Scaling(abi.PER_ROW), Scaling(abi.PER_ROW)),
    "tensors": (Scaling(abi.PER_TENSOR), Scaling(abi.PER_TENSOR)),
    "blocks-rows": (Scaling(), Scaling(abi.PER_ROW)),
    "column-major": (Scaling(column_major=True), Scaling(column_major=True)),
    "ue8m0": (Scaling(type=abi.UE8M0), Scaling(type=abi.UE8M0)),
    "ue8m0-mixed": (Scaling(abi.PER_ROW, abi.UE8M0), Scaling(column_major=True)),
    "mixed-ue8m0": (Scaling(column_major=True), Scaling(abi.PER_TENSOR, abi.UE8M0)),
}
RAGGED = [0, 1, 300, 0, 17, 128, 65]


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(
    ("counts", "layout", "epilogue", "extras"),
    [
        ([141], abi.DENSE, abi.NO_EPILOGUE, True),
        (RAGGED, abi.OFFSETS, abi.DGLU, False),
        (RAGGED, abi.SEGMENTS, abi.NO_EPILOGUE, True),
        (RAGGED, abi.MASKED, abi.NO_EPILOGUE, False),
    ],
    ids=["dense", "offsets", "segments", "masked"],
)
def test_other_scales(
    ops: Ops, scaling: str, counts: list[int], layout: int, epilogue: int, extras: bool
) -> None:
    gemm = Gemm(FP8, counts, 328, 2448, layout, epilogue, bias=extras, pad=16 * extras)
    gemm.rescale(*SCALINGS[scaling])
    check_plans(ops, gemm)


def test_the_ends_of_ue8m0(ops: Ops) -> None:
    """0 stands for 2^-127, which is a subnormal float, and 255 for NaN."""
    gemm = Gemm(FP8, [2], 64, 128)
    gemm.rescale(Scaling(type=abi.UE8M0), Scaling(type=abi.UE8M0))
    gemm.held_scale[0, :, 0] = torch.tensor([0, 255])
    gemm.held_b_scale.fill_(127 + 100)
    product = gemm.a[:1].double() @ gemm.b[0].double().T * 2.0**-27
    for plan in ops.plans(gemm.args):
        gemm.run(ops, plan.rank)
        assert worst_error(gemm.d[:1], product) < TOLERANCE[FP8], plan
        assert gemm.d[1].isnan().all(), plan


@every_type
@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize(
    ("counts", "layout"),
    [([141], abi.DENSE), (RAGGED, abi.OFFSETS), (RAGGED, abi.MASKED)],
    ids=["dense", "offsets", "masked"],
)
def test_fp32_results(
    ops: Ops, dtype: torch.dtype, accumulate: bool, counts: list[int], layout: int
) -> None:
    """No tile fits these sizes, so a tile that overlapped another would add twice."""
    gemm = Gemm(dtype, counts, 328, 1168, layout, bias=not accumulate, pad=16)
    if dtype == FP8 and accumulate:
        gemm.rescale(*SCALINGS["rows"])
    gemm.write_fp32(accumulate)
    check_plans(ops, gemm)


@pytest.mark.parametrize("dtype", [BF16, FP8], ids=["bf16", "fp8"])
@pytest.mark.parametrize("alignment", [16, 128])
def test_aligned_groups(ops: Ops, dtype: torch.dtype, alignment: int) -> None:
    check_plans(ops, Gemm(dtype, RAGGED, 328, 272, abi.OFFSETS, pad=16, alignment=alignment))


def test_those_plans_cover_every_variant(ops: Ops, command: Path) -> None:
    """This fails if the check at start-up has set the tuned kernels aside."""
    plans = [
        plan
        for dtype in (BF16, FP16, FP8)
        for layout in (abi.DENSE, abi.OFFSETS)
        for plan in ops.plans(Gemm(dtype, [1], 16, 16, layout).args)
    ]
    capability = ".".join(map(str, torch.cuda.get_device_capability()))
    select = [str(command), "select", "--json", "--cc", capability, "--driver", "99.0"]
    chosen = json.loads(subprocess.check_output([*select, *map(str, ops.archives)]))["chosen"]
    held = {
        (item["kernel"], item["implementation"], item["params"].get("type"))
        + tuple(item["params"]["tile"].values())
        for item in chosen
        if "gemm" in item["kernel"] and "tile" in item["params"]
    }
    assert held == {
        (plan.kernel, plan.implementation, plan.params.get("type"))
        + tuple(int(value) for name, value in plan.params.items() if name.startswith("tile."))
        for plan in plans
    }


@every_type
@pytest.mark.parametrize("cap", [1, 7])
def test_capped(ops: Ops, dtype: torch.dtype, cap: int) -> None:
    ops.max_sms = cap
    for gemm in Gemm(dtype, [40], 64, 2048), Gemm(dtype, [200, 0, 31], 528, 272, abi.OFFSETS):
        assert max(plan.blocks for plan in check_plans(ops, gemm)) <= cap


@every_layout
def test_groups_that_are_all_empty(ops: Ops, layout: int) -> None:
    check_plans(ops, Gemm(FP8, [0, 0, 0], 64, 128, layout, pad=16))


@every_layout
def test_padding_does_not_reach_real_rows(ops: Ops, layout: int) -> None:
    gemm = Gemm(FP8, [5, 130, 0, 77], 256, 256, layout, pad=16)
    gemm.run(ops)
    beside_nan = gemm.d[gemm.owner >= 0]
    gemm.a.view(torch.uint8)[gemm.owner < 0] = 0
    gemm.held_scale.nan_to_num_(1)
    gemm.run(ops)
    assert torch.equal(gemm.d[gemm.owner >= 0], beside_nan)


def test_segments_of_other_experts_are_left_alone(ops: Ops) -> None:
    gemm = Gemm(BF16, [128, 0, 128], 64, 64, abi.SEGMENTS)
    ids = gemm.owner.clone()
    ids[128:256] = 3
    gemm.args.index = ids.data_ptr()
    check_plans(ops, gemm)


@pytest.mark.parametrize("layout", [abi.OFFSETS, abi.MASKED])
def test_wild_counts_stay_inside_the_arrays(ops: Ops, layout: int) -> None:
    gemm = Gemm(BF16, [30, 30, 30], 64, 64, layout)
    gemm.index.copy_(torch.tensor([2**31 - 1, -5, 10**6]))
    for plan in ops.plans(gemm.args):
        gemm.run(ops, plan.rank)
    assert gemm.canvas[-1].isnan().all()
    assert not gemm.d[:30].isnan().any()


def test_offsets_that_fall_give_no_row_two_groups(ops: Ops) -> None:
    gemm = Gemm(BF16, [150, *[0] * 40, 50], 64, 64, abi.OFFSETS)
    gemm.index[1:-1] = torch.arange(40).flip(0) - 3
    for plan in ops.plans(gemm.args):
        gemm.d.fill_(torch.nan)
        gemm.run(ops, plan.rank)
        assert worst_error(gemm.d, gemm.reference()) < 0.01, plan


def test_nan_in_fp8_data_spreads_to_its_row_alone(ops: Ops) -> None:
    gemm = Gemm(FP8, [3], 64, 128)
    gemm.a.view(torch.uint8)[1, 6] = 0x7F
    for plan in ops.plans(gemm.args):
        gemm.run(ops, plan.rank)
        assert gemm.d.isnan().sum(1).tolist() == [0, 64, 0], plan


@pytest.mark.parametrize("layout", [abi.OFFSETS, abi.MASKED])
def test_a_graph_follows_new_counts(ops: Ops, layout: int) -> None:
    gemm = Gemm(FP8, [150, 150], 256, 256, layout)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        gemm.run(ops)
    gemm.counts = [9, 140]
    if layout == abi.OFFSETS:
        gemm.starts = [0, 9, 149]
    gemm.index.copy_(torch.tensor(gemm.starts[1:] if layout == abi.OFFSETS else gemm.counts))
    graph.replay()
    written = ~gemm.d.isnan().any(1)
    assert written.sum() == 149
    assert worst_error(gemm.d[written], gemm.reference()) < TOLERANCE[FP8]


@every_type
def test_grouped_gemms_in_a_row_share_one_workspace(ops: Ops, dtype: torch.dtype) -> None:
    epilogue = abi.DGLU if dtype == FP8 else abi.SWIGLU
    gemms = [Gemm(dtype, [900 - i, 0, 50 * i], 512, 1024, abi.OFFSETS, epilogue) for i in range(9)]
    ops.give_workspace(gemms[0].args)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for gemm in gemms:
            gemm.args.workspace = gemms[0].args.workspace
            gemm.args.workspace_size = gemms[0].args.workspace_size
            gemm.run(ops)
    graph.replay()
    for gemm in gemms:
        assert worst_error(gemm.d, gemm.reference()) < 2 * TOLERANCE[dtype]


def test_overlapping_launches_see_their_predecessors_results(ops: Ops) -> None:
    """Each product is the next one's B, which is the operand that is prefetched."""
    size, length = 512, 40
    turn = torch.eye(size, device="cuda", dtype=BF16).roll(1, 0)
    chain = torch.zeros(length + 1, size, size, device="cuda", dtype=BF16)
    chain[0] = expected = normal(size, size)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for i in range(length):
            args = filled(abi.GemmArgs, m=size, n=size, k=size, a=turn, b=chain[i], d=chain[i + 1])
            ops.call("gemm", args)
    graph.replay()
    for _ in range(length):
        expected = expected.T.roll(1, 0)
    assert torch.equal(chain[-1], expected)


def test_a_thread_with_no_context(ops: Ops) -> None:
    gemm = Gemm(BF16, [64], 64, 64)
    queue = filled(abi.Queue)
    call = ops.library.cubinet_gemm
    thread = threading.Thread(
        target=call, args=(ops.handle, *map(ctypes.byref, (queue, gemm.args)))
    )
    thread.start()
    thread.join()
    assert worst_error(gemm.d, gemm.reference()) < TOLERANCE[BF16]


@pytest.mark.parametrize(("m", "n"), [(128 * 66000, 8), (8, 256 * 66000)])
@pytest.mark.parametrize("flags", [0, abi.PORTABLE])
def test_more_than_65535_tiles_on_an_axis(ops: Ops, m: int, n: int, flags: int) -> None:
    ops.flags = flags
    gemm = Gemm(BF16, [m], n, 16)
    check_plans(ops, gemm, ops.plans(gemm.args)[:1])
