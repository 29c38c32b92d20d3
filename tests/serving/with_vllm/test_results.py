"""What the layers that cubinet takes in vLLM compute, and what becomes of their weights."""

import contextlib
import pickle
import types

import machine
import on_cpu
import pytest
import reference
import torch
from architectures import SMALL
from checkpoint import Shard
from cubinet._integrations.vllm import settings
from harness import (
    WHOLE,
    assert_right,
    config_for,
    experts_of,
    loaded,
    run_experts,
    second_of_two_data_parallel_ranks,
)
from safetensors.torch import load_file
from tiny import SHARDS, checkpoint_of
from vllm.model_executor.layers import activation
from vllm.model_executor.model_loader import ShardedStateLoader, reload
from vllm.model_executor.warmup import deep_gemm_warmup

PACKED = ["gpt-oss-mxfp4", "mxfp4-fp8", "int4-zeros", "gptq", "awq"]
PACKED += ["nvfp4", "nvfp4-compressed", "mxfp8", "int4-fp8"]


@pytest.mark.parametrize("shard", SHARDS, ids=str)
@pytest.mark.parametrize("name", [name for name in SMALL if not name.startswith("shared")])
def test_each_shard_of_each_format_computes_its_part(log, name, shard):
    checkpoint = checkpoint_of(name)
    with loaded(checkpoint, shard) as model:
        assert log[0].endswith(" expert layer") and "left" not in "".join(log)
        assert_right(model, checkpoint, shard)


@pytest.mark.parametrize(("intermediate", "ranks"), [(384, 2), (384, 4)])
def test_a_shard_may_end_inside_a_block_of_the_checkpoint(log, intermediate, ranks):
    checkpoint, shard = checkpoint_of("fp8", moe_intermediate_size=intermediate), Shard(1, ranks)
    with loaded(checkpoint, shard) as model:
        assert "left" not in log[0]
        assert experts_of(model).quant_method.cubinet.problem.weights.block_size == 128 // ranks
        assert_right(model, checkpoint, shard)


@pytest.mark.parametrize("of_ups", [None, 0.5])
def test_situ_is_vllms(monkeypatch, of_ups):
    def change(model):
        layer = experts_of(model)
        layer.activation = type(layer.activation)("situ")
        layer.moe_config.activation_situ_beta = 0.7
        layer.moe_config.activation_situ_linear_beta = of_ups

    def theirs(gates, ups):
        caps = types.SimpleNamespace(beta=0.7, linear_beta=of_ups)
        return activation.SituAndMul.forward_native(caps, torch.cat([gates, ups], -1))

    monkeypatch.setattr(reference, "swiglu", theirs)
    checkpoint = checkpoint_of("bf16")
    with loaded(checkpoint, change=change) as model:
        assert_right(model, checkpoint)


if not hasattr(activation, "SituAndMul"):  # which is newer than the oldest release that is tested
    del test_situ_is_vllms, test_a_shard_may_end_inside_a_block_of_the_checkpoint


@pytest.mark.parametrize("shard", SHARDS[:3], ids=str)
@pytest.mark.parametrize("name", ["fp8", "fp8-compressed"])
def test_each_shard_of_a_dense_layer_computes_its_part(name, shard):
    checkpoint = checkpoint_of(name)
    x = reference.tokens_for(checkpoint, 9)
    with loaded(checkpoint, shard) as model:
        result, _ = model.model.layers[0].self_attn.qkv_proj(x)
    assert on_cpu.distance(result, reference.qkv(checkpoint, shard, x)) < 0.04


def test_a_dense_layer_compiles_as_one_graph():
    checkpoint = checkpoint_of("fp8")
    x = reference.tokens_for(checkpoint, 9)
    with loaded(checkpoint) as model:
        layer = model.model.layers[0].self_attn.qkv_proj
        compiled = torch.compile(layer, fullgraph=True, backend="eager")
        assert torch.equal(compiled(x)[0], layer(x)[0])
    kernel = type(layer.quant_method.fp8_linear)
    assert pickle.loads(pickle.dumps(kernel)) is kernel


def test_shared_experts_are_taken_too_and_deep_gemm_has_nothing_to_warm_up(log):
    with loaded(checkpoint_of("shared-fp8")) as model:
        assert deep_gemm_warmup._count_warmup_iterations(model, 4096) == 0
    assert log[0] == "cubinet: took 4 FP8 linear layers and 1 FP8 expert layer"


@pytest.mark.parametrize("name", ["bf16", "fp8", "gpt-oss-mxfp4", "int4"])
def test_a_data_parallel_rank_runs_its_experts_on_every_ranks_tokens(name):
    checkpoint = checkpoint_of(name)
    with second_of_two_data_parallel_ranks(checkpoint) as (model, shard):
        kernel = experts_of(model).quant_method.moe_kernel
        assert type(kernel.fused_experts).__name__ == "CubinetExperts"
        assert "NaiveDPEP" in type(kernel.prepare_finalize).__name__
        assert_right(model, checkpoint, shard)


@pytest.mark.parametrize("hidden", [384, 512])
def test_tokens_may_arrive_in_fp8(monkeypatch, hidden):
    """As DeepEP sends them."""
    monkeypatch.setattr(settings, "sends_fp8", lambda moe: True)
    if not machine.HAS_GPU:
        quantizer = "vllm.model_executor.layers.fused_moe.utils.per_token_group_quant_fp8"
        monkeypatch.setattr(quantizer, lambda x, *_, **__: on_cpu.quantize_fp8(x))
    checkpoint = checkpoint_of("fp8", hidden_size=hidden)
    x = reference.tokens_for(checkpoint, 40)
    with second_of_two_data_parallel_ranks(checkpoint) as (model, shard):
        result = run_experts(model, checkpoint, x)
    assert 0.01 < on_cpu.distance(result, reference.experts(checkpoint, shard, x)) < 0.055


@pytest.mark.parametrize("data_parallel", [False, True])
def test_routing_weights_may_scale_the_input(monkeypatch, data_parallel):
    def change(model):
        experts_of(model).apply_router_weight_on_input = True

    checkpoint = checkpoint_of("bf16", num_experts_per_tok=1)
    x = reference.tokens_for(checkpoint, 9)
    weights, ids = reference.choices(checkpoint, x)
    with contextlib.ExitStack() as stack:
        if data_parallel:
            ranks = second_of_two_data_parallel_ranks(checkpoint, change=change)
            model, shard = stack.enter_context(ranks)
        else:
            model, shard = stack.enter_context(loaded(checkpoint, change=change)), WHOLE
        exact = reference.experts(checkpoint, shard, x / 4)
        monkeypatch.setattr(reference, "choices", lambda *_: (weights / 4, ids))
        machine.assert_close(run_experts(model, checkpoint, x), exact, checkpoint)


@pytest.mark.parametrize("name", ["bf16", "fp8", "fp8-channel", *PACKED])
def test_the_load_balancer_can_move_experts(name):
    checkpoint = checkpoint_of(name)
    with loaded(checkpoint) as model:
        for rows in experts_of(model).get_expert_weights():
            rows.view(torch.uint8).copy_(rows.view(torch.uint8).roll(1, 0))
        assert_right(model, checkpoint, physical=lambda ids: (ids + 1) % checkpoint.experts)


@pytest.mark.parametrize("name", PACKED)
def test_what_was_packed_is_freed(name):
    with loaded(checkpoint_of(name)) as model:
        memories = {
            parameter.untyped_storage().data_ptr()
            for name, parameter in experts_of(model).named_parameters()
            if name.endswith(("weight", "packed", "scale", "scales", "zero_point"))
        }
    assert len(memories) == 2


def reload_weights(model, config, checkpoint):
    if hasattr(reload, "start_reload"):
        reload.start_reload(model)
        model.load_weights(checkpoint.tensors())
        reload.finish_reload(model, config.model_config, torch.device(machine.DEVICE))
    else:
        reload.initialize_layerwise_reload(model)
        model.load_weights(checkpoint.tensors())
        reload.finalize_layerwise_reload(model, config.model_config)


RELOADS = [
    (name, "layerwise") for name in ("bf16", "fp8", "int4-zeros", "awq", "mxfp4-fp8", "nvfp4")
]
if hasattr(reload, "direct"):
    RELOADS += [(name, "direct") for name in ("bf16", "fp8", "mxfp4-compressed", *PACKED)]


@pytest.mark.parametrize(("name", "mode"), RELOADS)
def test_reloaded_weights_go_where_cuda_graphs_expect_them(monkeypatch, name, mode):
    """A deep sleep discards the parameters' memory, and such a reload follows."""
    monkeypatch.setenv("VLLM_RELOAD_MODE", mode)
    checkpoint = checkpoint_of(name)
    config = config_for(checkpoint)
    with loaded(checkpoint, WHOLE, config) as model:
        addresses = {name: each.data_ptr() for name, each in experts_of(model).named_parameters()}
        for _ in range(2):
            for parameter in experts_of(model).parameters():
                parameter.untyped_storage().fill_(0x11)
            reload_weights(model, config, checkpoint)
        assert addresses == {n: each.data_ptr() for n, each in experts_of(model).named_parameters()}
        assert_right(model, checkpoint)


@pytest.mark.parametrize("name", ["bf16", "fp8"])
def test_a_saved_state_has_the_layout_that_the_loader_fills(tmp_path, name):
    filled = {}

    def note(model):
        filled.update({n: p.clone() for n, p in model.named_parameters() if "_weight" in n})

    with loaded(checkpoint_of(name), change=note) as model:
        ShardedStateLoader.save_model(model, str(tmp_path))
    saved = load_file(next(tmp_path.iterdir()), machine.DEVICE)
    assert len(filled) >= 2
    for key, tensor in filled.items():
        assert torch.equal(saved[key].float(), tensor.float())


def test_packed_experts_cannot_be_saved(tmp_path):
    with loaded(checkpoint_of("int4")) as model, pytest.raises(RuntimeError, match="be saved"):
        ShardedStateLoader.save_model(model, str(tmp_path))
    assert not list(tmp_path.iterdir())


def test_weights_in_the_format_of_vllms_kernels_are_refused():
    from vllm.v1.worker.gpu_worker import Worker

    with loaded(checkpoint_of("bf16")):
        pass
    for given, named in ([None, None, False], {}), ([], {"is_checkpoint_format": False}):
        with pytest.raises(RuntimeError, match="format of vLLM's kernels cannot be loaded"):
            Worker.reload_weights(None, *given, **named)
    with pytest.raises(AttributeError, match="NoneType"):  # vLLM's own method is reached
        Worker.reload_weights(None, weights_path="folder")
    with pytest.raises(RuntimeError, match="cannot be saved in the format of vLLM's kernels"):
        Worker.save_tensorized_model(None, None)
