"""Builds small versions of well-known models with no weights, whose experts must be taken."""

import types

import pytest
from harness import loaded
from sglang.srt.model_loader import loader

SIZES = {"hidden_size": 256, "intermediate_size": 256, "moe_intermediate_size": 128}
SIZES |= {"num_hidden_layers": 4, "num_attention_heads": 2, "num_key_value_heads": 2}
SIZES |= {"vocab_size": 1024, "max_position_embeddings": 4096, "pad_token_id": 0}
DEEPSEEK = {"first_k_dense_replace": 1, "moe_layer_freq": 1}
DEEPSEEK |= {"topk_method": "noaux_tc", "scoring_func": "sigmoid"}
MINIMAX = {"rotary_dim": 64, "scoring_func": "sigmoid", "use_routing_bias": True}
# The architecture, its type, the format, and other settings.
MODELS = [
    ("DeepseekV3ForCausalLM", "deepseek_v3", "fp8", DEEPSEEK),
    ("Glm4MoeForCausalLM", "glm4_moe", "bf16", {"head_dim": 128}),
    ("MiniMaxM2ForCausalLM", "minimax_m2", "fp8", MINIMAX),
    ("MixtralForCausalLM", "mixtral", "bf16", {}),
    ("Qwen3NextForCausalLM", "qwen3_next", "bf16", {"full_attention_interval": 4}),
]


@pytest.mark.parametrize("architecture, kind, form, more", MODELS, ids=[x[1] for x in MODELS])
def test_its_experts_are_taken(log, monkeypatch, architecture, kind, form, more):
    monkeypatch.setattr(loader, "_modules_with_quant_method", lambda model: ())
    config = {"architectures": [architecture], "model_type": kind} | SIZES | more
    with loaded(types.SimpleNamespace(config=config, form=form, tensors=tuple)):
        assert log[0].endswith(" expert layers") and "left" not in log[0]
