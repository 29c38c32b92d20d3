"""The check at start-up, with the Blackwell entries built for Hopper."""

import pytest

torch = pytest.importorskip("torch")

from cubinet._check.suite import abi  # noqa: E402
from cubinet._check.suite.library import FP8  # noqa: E402
from cubinet._check.suite.problems import Gemm, worst_error  # noqa: E402


@pytest.fixture
def open_sm90(open_built):
    return lambda archive: open_built(f"test-archives/{archive}", "cubinet_ops_sm90")


def implementations_of_a_right_result(ops):
    gemm = Gemm(FP8, [300, 0, 90], 1024, 256, abi.OFFSETS)
    gemm.run(ops)
    assert worst_error(gemm.d, gemm.reference()) < 1e-2
    return {plan.implementation for plan in ops.plans(gemm.args)}


def test_right_kernels_pass_in_silence(open_sm90, capfd):
    assert implementations_of_a_right_result(open_sm90("blackwell-on-hopper")) == {
        "blackwell",
        "portable",
    }
    assert capfd.readouterr().err == ""


def test_a_wrong_kernel_gives_way_to_the_portable_ones(open_sm90, capfd):
    assert implementations_of_a_right_result(open_sm90("wrong")) == {"portable"}
    (warning,) = capfd.readouterr().err.splitlines()
    assert "'grouped_gemm_fp8' (fp8, 128x128) gave wrong results" in warning


@pytest.mark.parametrize(
    ("archive", "chosen"), [("blackwell-on-hopper", "blackwell"), ("wrong", "portable")]
)
def test_the_first_call_may_be_captured(open_sm90, archive, chosen):
    ops, gemm = open_sm90(archive), Gemm(torch.bfloat16, [300], 256, 256)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        gemm.run(ops)
    assert gemm.d.isnan().all()
    graph.replay()
    assert worst_error(gemm.d, gemm.reference()) < 6e-3
    assert ops.plans(gemm.args)[0].implementation == chosen


def test_the_environment_forces_the_portable_kernels(open_sm90, monkeypatch, capfd):
    monkeypatch.setenv("CUBINET_PORTABLE", "1")
    assert implementations_of_a_right_result(open_sm90("wrong")) == {"portable"}
    assert capfd.readouterr().err == ""
