"""Which layers cubinet takes in SGLang, also with names removed or added as in a later release."""

import sys

import cubinet
import pytest
import torch
from cubinet._integrations import sglang as plug_in
from cubinet._integrations.serving.decisions import load_kernels
from cubinet._integrations.sglang import loading
from harness import decided, experts_of, loaded
from later import with_field
from sglang.srt import plugins
from sglang.srt.layers.moe.moe_runner import runner
from sglang.srt.model_loader import loader
from tiny import checkpoint_of

BOTH = "cubinet: took 2 FP8 linear layers and 1 FP8 expert layer"
LINEAR = "cubinet: took 2 FP8 linear layers; left 1 FP8 expert layer ("


def test_dummy_weights_are_taken_too():
    assert decided("fp8", load_format="dummy") == BOTH


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("activation", "mish", "the activation is mish"),
        ("gemm1_clamp_limit", 7.0, "the activation is silu, gemm1_clamp_limit 7.0"),
        ("no_combine", True, "the model sums the experts' results itself"),
        ("apply_router_weight_on_input", True, "routing weights scale the input of several"),
        ("silu_mul_keep_fp32", True, "the setting silu_mul_keep_fp32 of MoeRunnerConfig is"),
    ],
)
def test_settings_that_leave_experts_with_sglang(name, value, reason):
    line = decided("fp8", lambda model: setattr(experts_of(model).moe_runner_config, name, value))
    assert line.startswith(LINEAR + reason)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"enable_lora": True}, "took no layer; left 2 FP8 linear layers (LoRA is enabled)"),
        ({"enable_deterministic_inference": True}, "(deterministic inference is enabled)"),
        ({"moe_runner_backend": "deep_gemm"}, "(the MoE runner is deep_gemm, and"),
        ({"weight_cache_mode": "client"}, "(other servers may copy the weights)"),
    ],
)
def test_options_that_leave_layers_with_sglang(options, reason):
    assert reason in decided("fp8", **options)


@pytest.mark.parametrize("name", ["with_bias", "dispatcher", "w2_weight_scale_inv"])
def test_experts_that_lack_an_attribute_stay(name):
    line = decided("fp8", lambda model: delattr(experts_of(model), name))
    assert line.startswith(LINEAR) and name in line


def test_experts_to_which_the_model_adds_an_attribute_stay():
    name = "inference_moe_w13_interleaved"
    line = decided("nvfp4", lambda model: setattr(experts_of(model), name, True))
    assert f"left 1 NVFP4 expert layer (the model has set {name} on the layer)" in line


def test_experts_that_the_model_reads_itself_stay(monkeypatch):
    def change(model):
        monkeypatch.setattr(type(model), "__module__", "sglang.srt.models.inkling2")

    assert decided("fp8", change).startswith(LINEAR + "the model has kernels of its own")


def test_without_the_runner_interface_only_the_experts_stay(monkeypatch):
    monkeypatch.delitem(sys.modules, f"{plug_in.__name__}.runner", raising=False)
    monkeypatch.delattr(runner, "register_moe_runner_core")
    line = decided("fp8")
    assert line.startswith(LINEAR) and "register_moe_runner_core" in line


def test_a_loader_that_passes_the_hook_by_is_logged(monkeypatch):
    monkeypatch.setattr(loader.DefaultModelLoader, "postprocess_weights", lambda *_: None)
    assert decided("fp8") == "cubinet: took no layer; the loader converts weights in an unknown way"


@pytest.mark.parametrize("value", [0, 1])
def test_a_new_setting_leaves_the_experts_unless_it_is_at_its_default(value):
    def change(model):
        experts_of(model).moe_runner_config = with_field(experts_of(model).moe_runner_config, value)

    assert decided("fp8", change).startswith(LINEAR + "the setting novelty" if value else BOTH)


def test_with_no_kernels_loading_fails_with_the_loaders_reasons(monkeypatch):
    monkeypatch.delenv("CUBINET_PATH", raising=False)
    monkeypatch.setattr(loading, "load_kernels", lambda _: load_kernels(torch.device("cuda", 0)))
    reasons = "no kernel of cubinet is usable: no installed wheel"
    with pytest.raises(cubinet.Error, match=reasons), loaded(checkpoint_of("bf16")):
        pass


def test_a_value_that_means_nothing_stops_the_loading(monkeypatch):
    monkeypatch.setenv("CUBINET_SERVE", "yes")
    with pytest.raises(ValueError, match="Set it to 1"), loaded(checkpoint_of("bf16")):
        pass


def test_no_hook_is_added_unasked(monkeypatch):
    monkeypatch.setenv("CUBINET_SERVE", "0")
    hooks = sum(map(len, plugins.HookRegistry._hooks.values()))
    plug_in.serve()
    assert sum(map(len, plugins.HookRegistry._hooks.values())) == hooks > 0
