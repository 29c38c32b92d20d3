"""vLLM builds and loads real models here, on the CPU, as it would for a Hopper GPU."""

import os
import subprocess
import sys

import hopper
import pytest

hopper.pretend_for_vllm()

import cubinet  # noqa: E402
import on_cpu  # noqa: E402
import reference  # noqa: E402
import torch  # noqa: E402
from architectures import FORMATS, SMALL  # noqa: E402
from checkpoint import Checkpoint, Shard  # noqa: E402
from cubinet._integrations import vllm as _vllm  # noqa: E402
from cubinet._integrations.serving.decisions import load_kernels  # noqa: E402
from cubinet._integrations.vllm import linear, loading, versions  # noqa: E402
from shards import config_for, loaded  # noqa: E402
from tiny import SHARDS, checkpoint_of  # noqa: E402
from vllm import envs, plugins  # noqa: E402
from vllm.forward_context import set_forward_context  # noqa: E402
from vllm.model_executor.layers.fused_moe.activation import MoEActivation  # noqa: E402
from vllm.model_executor.model_loader import base_loader, reload  # noqa: E402
from vllm.model_executor.warmup import deep_gemm_warmup  # noqa: E402


@pytest.fixture(autouse=True)
def log(monkeypatch):
    """Turns the plug-in on as a user does, and gives the lines that it logs."""
    monkeypatch.setenv("CUBINET_SERVE", "1")
    monkeypatch.setenv("VLLM_DISABLE_SHARED_EXPERTS_STREAM", "1")
    monkeypatch.setattr(plugins, "plugins_loaded", False)
    monkeypatch.setattr(envs, "environment_variables", dict(envs.environment_variables))
    convert = base_loader.process_weights_after_loading
    monkeypatch.setattr(base_loader, "process_weights_after_loading", convert)
    monkeypatch.setattr(loading, "_logged", [])
    monkeypatch.setattr(loading, "load_kernels", lambda device: None)
    monkeypatch.setattr(linear, "gemm_fp8", on_cpu.gemm_fp8)
    monkeypatch.setattr(linear, "quantize_fp8", on_cpu.quantize_fp8)
    on_cpu.replace_experts_operators(monkeypatch)
    lines = []
    # As a filter, since vLLM drops the handlers when it sets its logging up.
    monkeypatch.setattr(_vllm.logger, "filters", [lambda line: lines.append(line.getMessage())])
    return lines


def on_the_cpu(checkpoint, shard, **arguments):
    config = config_for(checkpoint, shard, **arguments)
    config.load_config.device = "cpu"
    return config


def decided(monkeypatch, name, change=lambda model: None, sizes=(), **arguments):
    """The log's line. vLLM's own conversion of the layers that are left would need a GPU."""
    monkeypatch.setattr(base_loader, "process_weights_after_loading", lambda *_: None)
    monkeypatch.setattr(plugins, "plugins_loaded", True)
    checkpoint = checkpoint_of(name, **dict(sizes))
    with loaded(checkpoint, Shard(), on_the_cpu(checkpoint, Shard(), **arguments)) as model:
        change(model)
        return str(loading.take_layers(model, torch.device("cuda")))


def experts_of(model):
    return model.model.layers[0].mlp.experts.routed_experts


def run_experts(model, config, checkpoint, x):
    """Through vLLM's runner, with the router's kernels replaced."""
    runner = model.model.layers[0].mlp.experts
    logits = x @ checkpoint.router(0).T
    best, ids = logits.topk(checkpoint.config["num_experts_per_tok"])
    runner.gate = None
    runner.router.select_experts = lambda **_: (best.float().softmax(1), ids.int())
    with set_forward_context(None, config, num_tokens=len(x)):
        return runner._forward_impl(x, logits, None)


@pytest.mark.parametrize("shard", SHARDS, ids=str)
@pytest.mark.parametrize("name", [name for name in SMALL if not name.startswith("shared")])
def test_each_shard_of_each_format_computes_its_part(log, name, shard):
    checkpoint = checkpoint_of(name)
    config, x = on_the_cpu(checkpoint, shard), reference.tokens_for(checkpoint, 9)
    with loaded(checkpoint, shard, config) as model:
        assert len(log) == 1 and log[0].endswith(" expert layer") and "left" not in log[0]
        result = run_experts(model, config, checkpoint, x)
    assert on_cpu.distance(result, reference.experts(checkpoint, shard, x)) < 0.004


@pytest.mark.parametrize("shard", SHARDS[:3], ids=str)
@pytest.mark.parametrize("name", ["fp8", "fp8-compressed"])
def test_each_shard_of_a_dense_layer_computes_its_part(name, shard):
    checkpoint = checkpoint_of(name)
    x = reference.tokens_for(checkpoint, 9)
    with loaded(checkpoint, shard, on_the_cpu(checkpoint, shard)) as model:
        layer = model.model.layers[0].self_attn.qkv_proj
        result, _ = layer(x)
    assert on_cpu.distance(result, reference.qkv(checkpoint, shard, x)) < 0.04


def test_shared_experts_are_taken_too_and_deep_gemm_has_nothing_to_warm_up(log):
    checkpoint = checkpoint_of("shared-fp8")
    with loaded(checkpoint, Shard(), on_the_cpu(checkpoint, Shard())) as model:
        assert deep_gemm_warmup._count_warmup_iterations(model, 4096) == 0
    assert log == ["cubinet: took 4 FP8 linear layers and 1 FP8 expert layer"]


@pytest.mark.parametrize("name", ["gpt-oss-mxfp4", "int4-zeros", "gptq", "awq"])
def test_what_was_packed_is_freed(name):
    checkpoint = checkpoint_of(name)
    with loaded(checkpoint, Shard(), on_the_cpu(checkpoint, Shard())) as model:
        held = [name for name, _ in experts_of(model).named_parameters()]
    assert len([name for name in held if not name.endswith(("bias", "shape"))]) == 2


@pytest.mark.parametrize("name", ["bf16", "fp8", "int4-zeros", "awq", "mxfp4-fp8"])
def test_reloaded_weights_go_where_cuda_graphs_expect_them(name):
    checkpoint = checkpoint_of(name)
    config, x = on_the_cpu(checkpoint, Shard()), reference.tokens_for(checkpoint, 9)
    with loaded(checkpoint, Shard(), config) as model:
        addresses = {name: each.data_ptr() for name, each in experts_of(model).named_parameters()}
        for parameter in experts_of(model).parameters():
            parameter.data.zero_()
        reload.initialize_layerwise_reload(model)
        model.load_weights(checkpoint.tensors(1))
        reload.finalize_layerwise_reload(model, config.model_config)
        assert addresses == {n: each.data_ptr() for n, each in experts_of(model).named_parameters()}
        result = run_experts(model, config, checkpoint, x)
    assert on_cpu.distance(result, reference.experts(checkpoint, Shard(), x)) < 0.004


def test_the_compile_caches_key_follows_the_decisions():
    keys = [envs.compile_factors()]
    for name in "bf16", "fp8":
        checkpoint = checkpoint_of(name)
        with loaded(checkpoint, Shard(), on_the_cpu(checkpoint, Shard())):
            keys.append(envs.compile_factors())
    assert "CUBINET_SERVE" not in keys[0]
    assert keys[1]["CUBINET_SERVE"] != keys[2]["CUBINET_SERVE"]


def test_with_no_kernels_loading_fails_with_the_loaders_reasons(monkeypatch):
    monkeypatch.delenv("CUBINET_PATH", raising=False)
    monkeypatch.setattr(loading, "load_kernels", lambda _: load_kernels(torch.device("cuda")))
    checkpoint = checkpoint_of("bf16")
    reasons = "CUBINET_SERVE is set, but no kernel .* no installed wheel holds.*\n.*pip install"
    config = on_the_cpu(checkpoint, Shard())
    with pytest.raises(cubinet.Error, match=reasons), loaded(checkpoint, Shard(), config):
        pass


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("fp8", {"enable_lora": True}, "left 2 FP8 linear layers (LoRA is enabled); left 1 FP8"),
        ("bf16", {"cpu_offload_gb": 1}, "left 1 BF16 expert layer (weights are offloaded"),
        ("bf16", {"sizes": {"num_experts": 64, "num_experts_per_tok": 33}}, "more than 32"),
        ("fp8", {"moe_backend": "triton"}, "layers; left 1 FP8 expert layer (the MoE backend is"),
        ("fp8", {"linear_backend": "triton"}, "took 1 FP8 expert layer; left 2 FP8 linear layers"),
        ("fp8", {"dtype": "float16"}, "FP8 experts do not take torch.float16 tokens"),
        ("bf16", {"sizes": {"hidden_size": 528}}, "size, 528, is no multiple of 32"),
    ],
)
def test_options_that_leave_layers_with_vllm(monkeypatch, name, arguments, reason):
    assert reason in decided(monkeypatch, name, **arguments)


def setting(path, value):
    def change(model):
        *parents, name = path.split(".")
        owner = experts_of(model)
        for parent in parents:
            owner = getattr(owner, parent)
        setattr(owner, name, value)

    return change


@pytest.mark.parametrize(
    ("name", "path", "value", "reason"),
    [
        ("bf16", "activation", MoEActivation.SWIGLUSTEP, "the activation is swiglustep"),
        ("bf16", "swiglu_alpha", 1.5, "the activation is silu, alpha 1.5"),
        ("bf16", "apply_router_weight_on_input", True, "routing weights scale"),
        ("bf16", "moe_config.moe_parallel_config.dp_size", 2, "sends tokens between GPUs"),
        ("bf16", "moe_config.moe_parallel_config.enable_eplb", True, "load balancing"),
        ("bf16", "moe_config._defer_moe_finalize", True, "sums the experts' results itself"),
        ("bf16", "moe_config.intermediate_size_per_partition_unpadded", 200, "padded the sizes"),
        ("gpt-oss-mxfp4", "swiglu_limit", 5.0, "the activation is swigluoai, limit 5.0"),
        ("gptq", "quant_method.quant_config.desc_act", True, "activation order"),
        ("awq", "quant_method.quant_config.group_size", 96, "groups of 96"),
    ],
)
def test_settings_that_leave_experts_with_vllm(monkeypatch, name, path, value, reason):
    line = decided(monkeypatch, name, setting(path, value))
    assert line.startswith("cubinet: took no layer; left 1 ") and reason in line


@pytest.mark.parametrize("owner", [experts_of, lambda model: experts_of(model).quant_method])
def test_a_subclass_stays_with_vllm(monkeypatch, owner):
    def change(model):
        owner(model).__class__ = type("Special", (type(owner(model)),), {})

    assert "Special" in decided(monkeypatch, "bf16", change)


def test_fp8_with_one_scale_for_a_tensor_stays_with_vllm(monkeypatch):
    monkeypatch.setitem(FORMATS, "fp8", FORMATS["fp8"] | {"weight_block_size": None})
    monkeypatch.setattr(Checkpoint, "tensors", lambda *_: iter(()))
    line = decided(monkeypatch, "fp8")
    assert "took no layer" in line and line.count("not for 128x128 blocks") == 2


def test_one_layer_may_stay_while_the_others_are_taken(monkeypatch):
    def change(model):
        model.model.layers[0].self_attn.o_proj.is_bmm = True
        experts_of(model).apply_router_weight_on_input = True

    assert decided(monkeypatch, "fp8", change, {"num_hidden_layers": 3}) == (
        "cubinet: took 5 FP8 linear layers and 2 FP8 expert layers; "
        "left 1 FP8 linear layer (attention multiplies by the weights itself); "
        "left 1 FP8 expert layer (routing weights scale the experts' input)"
    )


def test_a_model_with_kernels_of_its_own_stays_with_vllm(monkeypatch):
    def change(model):
        module = f"vllm.models.{versions._SPECIALISED[0]}.nvidia.model"
        model.__class__ = type("Model", (type(model),), {"__module__": module})

    assert "kernels of its own" in decided(monkeypatch, "bf16", change)


def test_an_untested_release_is_left_alone(monkeypatch, log):
    monkeypatch.setattr(_vllm, "TESTED", ("0.1", "0.2"))
    convert = base_loader.process_weights_after_loading
    plugins.load_general_plugins()
    assert base_loader.process_weights_after_loading is convert
    assert "took no layer; it is tested with vLLM 0.1 and 0.2, and this is 0." in log[0]


def test_with_the_variable_unset_the_plug_in_imports_no_operator():
    code = """
import sys, vllm.plugins
vllm.plugins.load_general_plugins()
print("cubinet._integrations.vllm" in sys.modules, "cubinet.torch" in sys.modules)
"""
    environment = {name: value for name, value in os.environ.items() if name != "CUBINET_SERVE"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.splitlines()[-1].endswith("True False")


def test_a_value_that_means_nothing_is_refused(monkeypatch):
    monkeypatch.setenv("CUBINET_SERVE", "yes")
    with pytest.raises(ValueError, match="CUBINET_SERVE is 'yes'. Set it to 1"):
        plugins.load_general_plugins()
