"""On a release of vLLM that the tests have not seen, cubinet's results are compared with vLLM's."""

import machine
import on_cpu
import pytest
import torch
from cubinet._integrations.serving import experts
from cubinet._integrations.vllm import linear, loading
from harness import (
    SECOND_BY_EXPERT,
    WHOLE,
    assert_right,
    config_for,
    experts_of,
    loaded,
    second_of_two_data_parallel_ranks,
)
from tiny import checkpoint_of


@pytest.fixture(autouse=True)
def unseen_release(log, monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "TESTED", ())
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path))
    if not machine.HAS_GPU:
        replace_tritons_kernels(monkeypatch)


def replace_tritons_kernels(monkeypatch):
    """vLLM's conversions and its calls stay. Only what it would launch is PyTorch code."""
    from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
    from vllm.model_executor.layers.quantization.input_quant_fp8 import QuantFP8

    def apply(self, *, output, hidden_states, w1, w2, topk_weights, topk_ids, expert_map, **_):
        options = self.w1_scale, self.w2_scale, None, None, expert_map, "silu", "stacked", 0
        on_cpu.moe(hidden_states, topk_ids, topk_weights, w1, w2, *options, out=output)

    monkeypatch.setattr(TritonExperts, "apply", apply)
    monkeypatch.setattr(TritonExperts, "expects_unquantized_inputs", True)
    monkeypatch.setattr(QuantFP8, "forward", lambda self, x, *_, **__: on_cpu.quantize_fp8(x))
    monkeypatch.setattr(
        torch.ops.vllm,
        "w8a8_triton_block_scaled_mm_func",
        lambda a, b, a_scale, b_scale, *_: on_cpu.gemm_fp8(a, a_scale, b, b_scale),
    )


def on_triton(checkpoint, shard=WHOLE, data_parallel=False):
    """As if vLLM had chosen Triton itself, whose kernels are quick to compile."""
    config = config_for(checkpoint, shard, moe_backend="triton", linear_backend="triton")

    def forget(model):
        config.kernel_config.linear_backend = experts_of(model).moe_config.moe_backend = "auto"

    if data_parallel:
        return second_of_two_data_parallel_ranks(checkpoint, config, change=forget)
    return loaded(checkpoint, shard, config, forget)


def compared(log):
    return [line for line in log if line.startswith("cubinet: compared") and "router" not in line]


def verdict(log):
    """The last line on layers other than routers."""
    return [line for line in log if "router" not in line][-1]


CASES = [("bf16", WHOLE), ("bf16", SECOND_BY_EXPERT), ("fp8", WHOLE)]
if machine.HAS_GPU:
    CASES += [("gpt-oss-mxfp4", WHOLE), ("int4", WHOLE)]


@pytest.mark.parametrize(("name", "shard"), CASES, ids=str)
def test_layers_that_agree_with_vllm_are_taken(log, name, shard):
    checkpoint = checkpoint_of(name)
    with on_triton(checkpoint, shard) as model:
        print(*log, sep="\n")
        assert len(compared(log)) == (3 if name == "fp8" else 1) and "left" not in "".join(log)
        assert_right(model, checkpoint, shard)


def test_a_data_parallel_rank_compares_by_itself(log):
    checkpoint = checkpoint_of("bf16")
    with on_triton(checkpoint, SECOND_BY_EXPERT, data_parallel=True) as (model, shard):
        assert len(compared(log)) == 1 and verdict(log) == "cubinet: took 1 BF16 expert layer"
        assert_right(model, checkpoint, shard)


def test_a_verdict_is_kept_until_a_comparison_is_asked_for(log, monkeypatch):
    for asked, total in ("0", 1), ("0", 1), ("1", 2):
        monkeypatch.setenv("CUBINET_SERVE_COMPARE", asked)
        with on_triton(checkpoint_of("bf16")):
            assert (
                len(compared(log)) == total and verdict(log) == "cubinet: took 1 BF16 expert layer"
            )


def test_experts_that_differ_stay_with_vllm_and_still_work(log, monkeypatch):
    moe = experts.moe
    monkeypatch.setattr(experts, "moe", lambda x, *rest, **named: moe(x * 1.05, *rest, **named))
    checkpoint = checkpoint_of("bf16")
    for _ in range(2):
        with on_triton(checkpoint) as model:
            assert "left 1 BF16 expert layer (cubinet's result differs from its own by" in verdict(
                log
            )
            assert_right(model, checkpoint)
    assert len(compared(log)) == 1


def test_linear_layers_that_differ_stay_with_vllm(log, monkeypatch):
    gemm = linear.linear_fp8
    monkeypatch.setattr(linear, "linear_fp8", lambda *operands: gemm(*operands).flip(1))
    with on_triton(checkpoint_of("fp8")):
        assert verdict(log).startswith("cubinet: took 1 FP8 expert layer; left ")
        assert "FP8 linear layer" in verdict(log) and "differs from its own" in verdict(log)


def test_with_nothing_to_compare_the_layer_stays_and_no_verdict_is_kept(log, monkeypatch, tmp_path):
    from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts

    monkeypatch.setattr(TritonExperts, "apply", lambda *_, **__: 1 / 0)
    with on_triton(checkpoint_of("bf16")):
        assert "(its own kernels gave no result to compare with: ZeroDivisionError" in verdict(log)
    assert not list(tmp_path.glob("cubinet/*"))
