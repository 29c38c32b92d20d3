"""Which layers cubinet takes in vLLM, and what it says of the others."""

import os
import subprocess
import sys
import types

import cubinet
import pytest
import torch
from architectures import FORMATS
from checkpoint import Checkpoint
from cubinet._integrations.serving.decisions import load_kernels
from cubinet._integrations.vllm import loading
from harness import decided, experts_of, loaded
from tiny import checkpoint_of
from vllm import envs, model_inspection, plugins
from vllm.model_executor.layers.fused_moe.activation import MoEActivation


def test_the_compile_caches_key_follows_the_decisions():
    keys = [envs.compile_factors()]
    for name in "bf16", "fp8":
        with loaded(checkpoint_of(name)):
            keys.append(envs.compile_factors())
    assert "CUBINET_SERVE" not in keys[0]
    assert keys[1]["CUBINET_SERVE"] != keys[2]["CUBINET_SERVE"]


def test_with_no_kernels_loading_fails_with_the_loaders_reasons(monkeypatch):
    monkeypatch.delenv("CUBINET_PATH", raising=False)
    monkeypatch.setattr(loading, "load_kernels", lambda _: load_kernels(torch.device("cuda")))
    checkpoint = checkpoint_of("bf16")
    reasons = "CUBINET_SERVE is set, but no kernel .* no installed wheel holds.*\n.*pip install"
    with pytest.raises(cubinet.Error, match=reasons), loaded(checkpoint):
        pass


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("fp8", {"enable_lora": True}, "left 2 FP8 linear layers (LoRA is enabled); left 1 FP8"),
        ("bf16", {"cpu_offload_gb": 1}, "left 1 BF16 expert layer (weights are offloaded"),
        (
            "bf16",
            {"sizes": {"num_experts": 64, "num_experts_per_tok": 33}},
            "top_k is 33; it must be from 1 to 32",
        ),
        ("fp8", {"moe_backend": "triton"}, "layers; left 1 FP8 expert layer (the MoE backend is"),
        ("fp8", {"linear_backend": "triton"}, "took 1 FP8 expert layer; left 2 FP8 linear layers"),
        ("fp8", {"dtype": "float16"}, "FP8 experts do not take torch.float16 tokens"),
        ("bf16", {"sizes": {"hidden_size": 528}}, "hidden is 528; it must be a multiple of 32)"),
    ],
)
def test_options_that_leave_layers_with_vllm(name, arguments, reason):
    assert reason in decided(name, **arguments)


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
        ("bf16", "moe_config.moe_parallel_config.all2all_backend", "passthrough", "all-to-all"),
        ("bf16", "moe_config.intermediate_size_per_partition_unpadded", 200, "padded the sizes"),
        ("gpt-oss-mxfp4", "swiglu_limit", 5.0, "the activation is swigluoai, limit 5.0"),
        ("gptq", "quant_method.quant_config.desc_act", True, "activation order"),
        ("awq", "quant_method.quant_config.group_size", 96, "group_size is 96"),
    ],
)
def test_settings_that_leave_experts_with_vllm(name, path, value, reason):
    line = decided(name, setting(path, value))
    assert line.startswith("cubinet: took no layer; left 1 ") and reason in line


def test_ungated_experts_need_a_multiple_of_32():
    """Nemotron 3 Nano has this size on four ranks."""

    def change(model):
        experts_of(model).activation = MoEActivation.RELU2_NO_MUL
        experts_of(model).moe_config.moe_backend = "auto"

    line = decided("bf16", change, {"moe_intermediate_size": 464}, moe_backend="triton")
    assert "intermediate is 464; it must be a multiple of 32)" in line


@pytest.mark.parametrize(
    ("option", "value", "reason"),
    [
        ("model_share_config", {"export": True}, "other servers may copy the weights"),
        ("weight_transfer_config", {"backend": "sparse_nccl"}, "weight transfer by sparse_nccl"),
    ],
)
def test_weights_that_others_read_or_write_stay_with_vllm(option, value, reason):
    def configure(config):
        setattr(config, option, types.SimpleNamespace(**value))

    line = decided("fp8", configure=configure)
    assert line.startswith("cubinet: took no layer") and line.count(reason) == 2


def test_load_balancing_leaves_no_layer():
    def configure(config):
        config.parallel_config.enable_eplb = config.parallel_config.enable_expert_parallel = True

    def change(model):
        assert experts_of(model).moe_config.moe_parallel_config.enable_eplb

    assert "left" not in decided("fp8", change, configure=configure)


if hasattr(model_inspection, "collect_layer_backends"):

    def test_vllms_table_of_back_ends_names_cubinet():
        with loaded(checkpoint_of("fp8")) as model:
            table = model_inspection.collect_layer_backends(model)
        backends = {name.rpartition(".")[2]: row.backend for row in table for name in row.modules}
        assert backends["routed_experts"] == "CubinetExperts"
        assert backends["qkv_proj"] == backends["o_proj"] == "CubinetFp8BlockKernel"


@pytest.mark.parametrize("owner", [experts_of, lambda model: experts_of(model).quant_method])
def test_a_subclass_stays_with_vllm(owner):
    def change(model):
        owner(model).__class__ = type("Special", (type(owner(model)),), {})

    assert "Special" in decided("bf16", change)


def test_of_fp8_with_one_scale_for_a_tensor_only_the_experts_are_taken(monkeypatch):
    monkeypatch.setitem(FORMATS, "fp8", FORMATS["fp8"] | {"weight_block_size": None})
    monkeypatch.setattr(Checkpoint, "tensors", lambda *_: iter(()))
    line = decided("fp8")
    assert "took 1 FP8 expert layer" in line and line.count("not for 128x128 blocks") == 1


def test_one_layer_may_stay_while_the_others_are_taken():
    def change(model):
        model.model.layers[0].self_attn.o_proj.is_bmm = True
        experts_of(model).swiglu_alpha = 1.5

    assert decided("fp8", change, {"num_hidden_layers": 3}) == (
        "cubinet: took 5 FP8 linear layers and 2 FP8 expert layers; "
        "left 1 FP8 linear layer (attention multiplies by the weights itself); "
        "left 1 FP8 expert layer (the activation is silu, alpha 1.5)"
    )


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
