"""What the layers that cubinet takes in SGLang compute, and what becomes of their weights."""

import types

import machine
import on_cpu
import pytest
import reference
import torch
from checkpoint import Shard
from harness import DEVICE, WHOLE, assert_right, experts_of, loaded, run_experts
from sglang.srt.layers.activation import SituAndMul
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.model_executor.model_runner_components import weight_exporter, weight_updater
from sglang.srt.model_loader.loader import DefaultModelLoader
from tiny import SHARDS, checkpoint_of

FORMATS = "bf16", "fp8", "gpt-oss-mxfp4", "int4", "awq"
FORMATS += "fp8-channel", "fp8-tensor", "fp8-tensor-compressed"
FORMATS += "nvfp4", "nvfp4-compressed"
CASES = [(name, shard) for name in FORMATS for shard in SHARDS]
# SGLang cannot load gpt-oss in BF16 with expert parallelism, nor GPTQ with tensor parallelism.
CASES += [("gpt-oss-bf16", shard) for shard in SHARDS if not shard.by_expert]
CASES += [("gptq", shard) for shard in SHARDS if shard.by_expert or shard.ranks == 1]


@pytest.mark.parametrize(("name", "shard"), CASES, ids=str)
def test_each_shard_of_each_format_computes_its_part(log, name, shard):
    checkpoint = checkpoint_of(name)
    with loaded(checkpoint, shard) as model:
        assert len(log) == 1 and log[0].endswith(" expert layer") and "left" not in log[0]
        assert experts_of(model).runner.runner_backend.value == "cubinet"
        assert_right(model, checkpoint, shard)


def test_compressed_blocks_are_taken_in_the_experts():
    checkpoint = checkpoint_of("fp8-compressed")
    with loaded(checkpoint) as model:
        assert experts_of(model).runner.runner_backend.value == "cubinet"
        assert_right(model, checkpoint)


@pytest.mark.parametrize("shard", SHARDS[:3], ids=str)
def test_each_shard_of_a_dense_layer_computes_its_part(shard):
    checkpoint = checkpoint_of("fp8")
    x = reference.tokens_for(checkpoint, 19)  # fewer might not be quantised
    with loaded(checkpoint, shard) as model:
        layer = model.model.layers[0].self_attn.qkv_proj
        result, _ = layer(x)
        assert torch.equal(layer.quant_method.apply(layer, machine.quantize_fp8(x)), result)
    assert on_cpu.distance(result, reference.qkv(checkpoint, shard, x)) < 0.04


@pytest.mark.parametrize("name", ["bf16", "fp8", "int4"])
def test_tokens_are_kept_for_the_shared_experts(name):
    checkpoint = checkpoint_of(name)
    x = reference.tokens_for(checkpoint, 3)
    weights, ids = reference.choices(checkpoint, x)
    with loaded(checkpoint) as model:
        experts_of(model)(given := x.clone(), StandardTopKOutput(weights, ids.int(), None))
    assert torch.equal(given, x)


def test_the_routed_scaling_factor_is_applied():
    checkpoint = checkpoint_of("bf16")
    with loaded(checkpoint) as model:
        experts_of(model).moe_runner_config.routed_scaling_factor = 2.5
        assert_right(model, checkpoint, scale=1 / 2.5)


@pytest.mark.parametrize("name", ["bf16", "fp8"])
@pytest.mark.parametrize(("of_gates", "of_ups"), [(None, None), (0.7, None), (0.7, 0.5)])
def test_situ_is_sglangs(monkeypatch, name, of_gates, of_ups):
    def change(model):
        config = experts_of(model).moe_runner_config
        config.activation, config.gemm1_alpha, config.gemm1_clamp_limit = "situ", of_gates, of_ups

    def theirs(gates, ups):
        caps = types.SimpleNamespace(beta=of_gates or 4, linear_beta=of_ups)
        return SituAndMul.forward_native(caps, torch.cat([gates, ups], -1))

    monkeypatch.setattr(reference, "swiglu", theirs)
    checkpoint = checkpoint_of(name)
    with loaded(checkpoint, change=change) as model:
        assert experts_of(model).runner.runner_backend.value == "cubinet"
        assert_right(model, checkpoint)


def test_routing_weights_may_scale_the_input():
    def change(model):
        experts_of(model).moe_runner_config.apply_router_weight_on_input = True

    checkpoint = checkpoint_of("bf16", num_experts_per_tok=1)
    x = reference.tokens_for(checkpoint, 9)
    with loaded(checkpoint, change=change) as model:
        result = run_experts(model, checkpoint, x, scale=1 / 4)
    machine.assert_close(result, reference.experts(checkpoint, WHOLE, x / 4), checkpoint)


@pytest.mark.parametrize("name", ["fp8", "int4"])
def test_the_load_balancer_can_move_experts(name):
    checkpoint = checkpoint_of(name)
    with loaded(checkpoint) as model:
        for rows in model.model.layers[0].mlp.get_moe_weights():
            rows.view(torch.uint8).copy_(rows.view(torch.uint8).roll(1, 0))
        assert_right(model, checkpoint, physical=lambda ids: (ids + 1) % checkpoint.experts)


def update(model, checkpoint):
    """As SGLang's updater does it."""
    DefaultModelLoader.restore_weights_before_loading(model, DEVICE)
    DefaultModelLoader.load_weights_and_postprocess(model, checkpoint.tensors(), DEVICE)


@pytest.mark.parametrize("name", ["bf16", "fp8"])
def test_updated_weights_go_where_cuda_graphs_expect_them(log, name):
    checkpoint = checkpoint_of(name)
    with loaded(checkpoint) as model:
        addresses = [each.data_ptr() for each in experts_of(model).parameters()]
        for parameter in experts_of(model).parameters():
            parameter.untyped_storage().fill_(0x11)
        update(model, checkpoint)
        assert addresses == [each.data_ptr() for each in experts_of(model).parameters()]
        assert_right(model, checkpoint)
    assert len(log) == 1


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_shard_may_end_inside_a_block_of_the_checkpoint(log, ranks):
    from sglang.srt.layers.quantization.fp8 import Fp8MoEMethod

    checkpoint, shard = checkpoint_of("fp8", moe_intermediate_size=384), Shard(1, ranks)
    if not hasattr(Fp8MoEMethod, "_tp_weight_block_sizes"):  # this release refuses such a shard
        with pytest.raises(ValueError, match="not divisible"), loaded(checkpoint, shard):
            pass
        return
    with loaded(checkpoint, shard) as model:
        assert "left" not in log[0]
        assert experts_of(model).quant_method.cubinet.problem.weights.block_size == 128 // ranks
        addresses = [each.data_ptr() for each in experts_of(model).parameters()]
        for parameter in experts_of(model).parameters():
            parameter.untyped_storage().fill_(0x11)
        update(model, checkpoint)
        assert addresses == [each.data_ptr() for each in experts_of(model).parameters()]
        for rows in model.model.layers[0].mlp.get_moe_weights():
            rows.view(torch.uint8).copy_(rows.view(torch.uint8).roll(1, 0))
        assert_right(model, checkpoint, shard, physical=lambda ids: (ids + 1) % checkpoint.experts)


def test_an_update_takes_no_layer_that_the_loader_did_not(log):
    checkpoint = checkpoint_of("bf16")
    with loaded(checkpoint, load_format=type("OtherLoader", (DefaultModelLoader,), {})) as model:
        update(model, checkpoint)
    assert not hasattr(experts_of(model).quant_method, "cubinet")
    assert log == ["cubinet: took no layer; the loader converts weights in an unknown way"]


@pytest.mark.parametrize("name", ["gpt-oss-mxfp4", "int4"])
def test_packed_experts_refuse_new_weights(name):
    checkpoint = checkpoint_of(name)
    with loaded(checkpoint) as model:
        refusal = weight_updater._unsupported_derived_weight_cache_error(model)
        assert "cannot take new weights" in refusal
        with pytest.raises(RuntimeError, match="cannot take new weights"):
            update(model, checkpoint)
        assert_right(model, checkpoint)


def test_the_experts_are_not_exported(tmp_path):
    with loaded(checkpoint_of("bf16")) as model:
        exporter = object.__new__(weight_exporter.WeightExporter)
        exporter.get_model = lambda: model
        with pytest.raises(RuntimeError, match="not in the format that SGLang exports"):
            exporter.save_sharded_model(str(tmp_path))
