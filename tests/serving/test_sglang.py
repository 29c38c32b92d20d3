"""SGLang builds and loads real models here, on the CPU, as it would for a Hopper GPU."""

import contextlib
import os
import tempfile
import types
from pathlib import Path

import hopper
import pytest

hopper.pretend_for_sglang()
os.environ["CUBINET_SERVE"] = "1"

import cubinet  # noqa: E402
import on_cpu  # noqa: E402
import reference  # noqa: E402
import torch  # noqa: E402
from architectures import write_model  # noqa: E402
from cubinet._integrations import sglang as _sglang  # noqa: E402
from cubinet._integrations.serving.decisions import load_kernels  # noqa: E402
from cubinet._integrations.sglang import linear, loading  # noqa: E402
from sglang.srt import plugins  # noqa: E402
from sglang.srt.configs.load_config import LoadConfig  # noqa: E402
from sglang.srt.configs.model_config import ModelConfig  # noqa: E402
from sglang.srt.layers.moe.topk import StandardTopKOutput  # noqa: E402
from sglang.srt.layers.moe.utils import initialize_moe_config  # noqa: E402
from sglang.srt.model_loader import loader  # noqa: E402
from sglang.srt.runtime_context import get_parallel  # noqa: E402
from sglang.test.test_utils import publish_build_topology  # noqa: E402
from tiny import SHARDS, checkpoint_of  # noqa: E402

CPU = torch.device("cpu")


@pytest.fixture(scope="module", autouse=True)
def started():
    plugins.load_plugins()


@pytest.fixture(autouse=True)
def log(monkeypatch):
    monkeypatch.setattr(loading, "load_kernels", lambda device: None)
    monkeypatch.setattr(linear, "gemm_fp8", on_cpu.gemm_fp8)
    monkeypatch.setattr(linear, "quantize_fp8", on_cpu.quantize_fp8)
    on_cpu.replace_experts_operators(monkeypatch)
    lines = []
    monkeypatch.setattr(_sglang.logger, "filters", [lambda line: lines.append(line.getMessage())])
    monkeypatch.setattr(_sglang.logger, "level", 1)
    return lines


def group_of(rank, ranks):
    """SGLang's own groups need a GPU. Nothing is summed over these."""
    place = {
        "rank_in_group": rank,
        "world_size": ranks,
        "is_first_rank": True,
        "is_last_rank": True,
    }
    return types.SimpleNamespace(**place, cpu_group=None)


@contextlib.contextmanager
def built(checkpoint, shard=SHARDS[0], **arguments):
    """One rank's model with its weights loaded, and not yet converted."""
    sizes = {"tp_size": shard.ranks, "ep_size": shard.ranks if shard.by_expert else 1}
    publish_build_topology(world_rank=shard.rank, device="cuda", **sizes, **arguments)
    initialize_moe_config()
    get_parallel().override_permanently(
        tp_group=group_of(shard.rank, shard.ranks), pp_group=group_of(0, 1)
    )
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), checkpoint.config, checkpoint.form)
        config = ModelConfig(folder, dtype="bfloat16")
        quantization = loader._get_quantization_config(config, LoadConfig())
    with hopper.OnTheCpu(), loader.set_default_torch_dtype(torch.bfloat16):
        model = loader._initialize_model(config, LoadConfig(), quantization)
        model.load_weights(checkpoint.tensors(1))
        yield model


def converted(model):
    loader.DefaultModelLoader.postprocess_weights(model, CPU)
    return model.model.layers[0]


def run_experts(experts, checkpoint, x):
    logits = x @ checkpoint.router(0).T
    best, ids = logits.topk(checkpoint.config["num_experts_per_tok"])
    return experts(x.clone(), StandardTopKOutput(best.float().softmax(1), ids.int(), logits))


# SGLang cannot load gpt-oss in BF16 with expert parallelism.
CASES = [(name, shard) for name in ("bf16", "fp8", "gpt-oss-mxfp4") for shard in SHARDS]
CASES += [("gpt-oss-bf16", shard) for shard in SHARDS if not shard.by_expert]


@pytest.mark.parametrize(("name", "shard"), CASES, ids=str)
def test_each_shard_of_each_format_computes_its_part(log, name, shard):
    checkpoint = checkpoint_of(name)
    x = reference.tokens_for(checkpoint, 9)
    with built(checkpoint, shard) as model:
        result = run_experts(converted(model).mlp.experts, checkpoint, x)
    assert len(log) == 1 and log[0].endswith(" expert layer") and "left" not in log[0]
    assert on_cpu.distance(result, reference.experts(checkpoint, shard, x)) < 0.004


@pytest.mark.parametrize("shard", SHARDS[:3], ids=str)
def test_each_shard_of_a_dense_layer_computes_its_part(shard):
    checkpoint = checkpoint_of("fp8")
    x = reference.tokens_for(checkpoint, 9)
    with built(checkpoint, shard) as model:
        layer = converted(model).self_attn.qkv_proj
        result, _ = layer(x)
        assert torch.equal(layer.quant_method.apply(layer, on_cpu.quantize_fp8(x)), result)
    assert on_cpu.distance(result, reference.qkv(checkpoint, shard, x)) < 0.04


def test_the_routed_scaling_factor_is_applied():
    checkpoint = checkpoint_of("bf16")
    x = reference.tokens_for(checkpoint, 9)
    with built(checkpoint) as model:
        experts = converted(model).mlp.experts
        experts.moe_runner_config.routed_scaling_factor = 2.5
        result = run_experts(experts, checkpoint, x)
    assert on_cpu.distance(result, 2.5 * reference.experts(checkpoint, SHARDS[0], x)) < 0.004


def test_dummy_weights_are_taken_too(log):
    with built(checkpoint_of("fp8")) as model:
        loader.initialize_dummy_weights(model)
    assert log == ["cubinet: took 2 FP8 linear layers and 1 FP8 expert layer"]


def test_packed_experts_refuse_new_weights():
    with built(checkpoint_of("gpt-oss-mxfp4")) as model:
        converted(model)
        with pytest.raises(RuntimeError, match="cannot take new weights"):
            loader.DefaultModelLoader.restore_weights_before_loading(model, CPU)


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("activation", "situ", "the activation is situ"),
        ("gemm1_clamp_limit", 7.0, "the activation is silu, gemm1_clamp_limit 7.0"),
        ("no_combine", True, "the model sums the experts' results itself"),
        ("apply_router_weight_on_input", True, "routing weights scale the experts' input"),
    ],
)
def test_settings_that_leave_experts_with_sglang(name, value, reason):
    with built(checkpoint_of("fp8")) as model:
        setattr(model.model.layers[0].mlp.experts.moe_runner_config, name, value)
        line = str(loading.take_layers(model))
    assert line == f"cubinet: took 2 FP8 linear layers; left 1 FP8 expert layer ({reason})"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"enable_lora": True}, "took no layer; left 2 FP8 linear layers (LoRA is enabled)"),
        ({"enable_deterministic_inference": True}, "(deterministic inference is enabled)"),
        ({"moe_runner_backend": "deep_gemm"}, "(the MoE runner is deep_gemm, and"),
    ],
)
def test_options_that_leave_layers_with_sglang(arguments, reason):
    with built(checkpoint_of("fp8"), **arguments) as model:
        assert reason in str(loading.take_layers(model))


def test_with_no_kernels_loading_fails_with_the_loaders_reasons(monkeypatch):
    monkeypatch.delenv("CUBINET_PATH", raising=False)
    monkeypatch.setattr(loading, "load_kernels", lambda _: load_kernels(torch.device("cuda", 0)))
    with built(checkpoint_of("bf16")) as model:
        pass
    with pytest.raises(cubinet.Error, match="no kernel of cubinet is usable: no installed wheel"):
        converted(model)


def test_a_value_that_means_nothing_stops_the_loading(monkeypatch):
    monkeypatch.setenv("CUBINET_SERVE", "yes")
    with built(checkpoint_of("bf16")) as model, pytest.raises(ValueError, match="Set it to 1"):
        converted(model)


@pytest.mark.parametrize(("value", "tested"), [("0", _sglang.TESTED), ("1", ("0.1",))])
def test_no_hook_is_added_unasked_or_to_an_untested_release(monkeypatch, value, tested):
    monkeypatch.setenv("CUBINET_SERVE", value)
    monkeypatch.setattr(_sglang, "TESTED", tested)
    hooks = sum(map(len, plugins.HookRegistry._hooks.values()))
    _sglang.serve()
    assert sum(map(len, plugins.HookRegistry._hooks.values())) == hooks == 2
