"""On a release of SGLang that the tests have not seen, cubinet's results are compared with its."""

import machine
import on_cpu
import pytest
from cubinet._integrations.serving import experts
from cubinet._integrations.sglang import loading
from harness import assert_right, loaded
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe
from sglang.srt.layers.quantization import fp8_utils
from tiny import checkpoint_of


@pytest.fixture(autouse=True)
def unseen_release(log, monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "TESTED", ())
    monkeypatch.setenv("SGLANG_CACHE_DIR", str(tmp_path))
    if not machine.HAS_GPU:
        monkeypatch.setattr(fused_moe, "fused_experts", fused_experts)
        monkeypatch.setattr(fp8_utils, "triton_w8a8_block_fp8_linear", block_fp8_linear)


def fused_experts(hidden_states, w1, w2, topk_output, w1_scale=None, w2_scale=None, **others):
    """SGLang's conversions and its calls stay. Only what it would launch is PyTorch code."""
    gating = "interleaved" if others.get("fuse_swiglu_interleaved") else "stacked"
    options = w1_scale, w2_scale, None, None, None, "silu", gating, 0
    return on_cpu.moe(
        hidden_states, topk_output.topk_ids, topk_output.topk_weights, w1, w2, *options
    )


def block_fp8_linear(input, weight, weight_scale, **_):
    return on_cpu.gemm_fp8(*on_cpu.quantize_fp8(input), weight, weight_scale)


@pytest.mark.parametrize(("name", "comparisons"), [("bf16", 1), ("fp8", 3)])
def test_layers_that_agree_with_sglang_are_taken(log, name, comparisons):
    checkpoint = checkpoint_of(name)
    for _ in range(2):  # the second time, the verdicts are known
        with loaded(checkpoint) as model:
            print(*log, sep="\n")
            assert sum(line.startswith("cubinet: compared") for line in log) == comparisons
            assert "left" not in log[-1]
            assert_right(model, checkpoint)


def test_experts_that_differ_stay_with_sglang_and_still_work(log, monkeypatch):
    moe = experts.moe
    monkeypatch.setattr(experts, "moe", lambda x, *rest, **named: moe(x * 1.05, *rest, **named))
    checkpoint = checkpoint_of("bf16")
    with loaded(checkpoint) as model:
        assert "left 1 BF16 expert layer (cubinet's result differs from its own by" in log[-1]
        assert_right(model, checkpoint)
