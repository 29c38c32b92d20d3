"""Well-known MoE models, by their names in the manual's table.

Each has the sizes that its configuration class gives by default, but for those set here.
"""

from architectures import FORMATS, GPT_OSS_20B, QWEN3_30B
from transformers import DeepseekV4Config

_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
_MLA = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}


def _model(architecture, model_type, quantization=None, /, **settings):
    named = {"architectures": [architecture], "model_type": model_type, "num_hidden_layers": 4}
    return settings | named | ({"quantization_config": quantization} if quantization else {})


def _experts_only(form):
    return FORMATS[form] | {"ignore": ["re:(?!.*\\.experts\\b).*"]}


_DEEPSEEK_V3 = {"first_k_dense_replace": 1, "topk_method": "noaux_tc", "scoring_func": "sigmoid"}
_DEEPSEEK_V4 = {
    "expert_dtype": "fp4",
    "compress_ratios": [0] * 4,
    "num_hash_layers": 1,
}
# vLLM's class for these has no defaults, so they are those of DeepSeek-V4.
_DEEPSEEK_V41 = _DEEPSEEK_V4 | {
    name: value
    for name, value in DeepseekV4Config().to_dict().items()
    if isinstance(value, int | float | str)
}
_DEEPSEEK_V41["rope_parameters"] = {"rope_type": "default", "rope_theta": 10000}
_DEEPSEEK_V41["kv_source_layer_ids"] = _DEEPSEEK_V41["index_source_layer_ids"] = [3]
_DEEPSEEK_V41["compress_ratios"] = [0, 0, 0, 1]
_KIMI_K3 = _MLA | {
    "hidden_act": "situ",
    "activation_situ_beta": 4.0,
    "moe_intermediate_size": 3072,
    "num_experts": 64,
    "num_experts_per_token": 16,
    "mla_use_nope": True,
}

MODELS = {
    "Qwen3": _model("Qwen3MoeForCausalLM", "qwen3_moe", _FP8, **QWEN3_30B),
    "Qwen3-Next": _model("Qwen3NextForCausalLM", "qwen3_next", _FP8),
    "Qwen3.5": _model("Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", _FP8),
    "gpt-oss": _model("GptOssForCausalLM", "gpt_oss", FORMATS["mxfp4"], **GPT_OSS_20B),
    "DeepSeek-V3": _model("DeepseekV3ForCausalLM", "deepseek_v3", _FP8, **_DEEPSEEK_V3),
    "DeepSeek-V3.2": _model("DeepseekV32ForCausalLM", "deepseek_v32", _FP8, **_DEEPSEEK_V3),
    "DeepSeek-V4": _model("DeepseekV4ForCausalLM", "deepseek_v4", _FP8, **_DEEPSEEK_V4),
    "DeepSeek-V4.1": _model(
        "DeepseekV41ForCausalLM",
        "deepseek_v41",
        _FP8 | {"weight_block_size": [32, 32]},
        **_DEEPSEEK_V41,
    ),
    "Kimi K2 Thinking": _model(
        "DeepseekV3ForCausalLM",
        "deepseek_v3",
        _experts_only("int4"),
        **_DEEPSEEK_V3 | {"n_routed_experts": 384, "n_group": 1, "topk_group": 1},
    ),
    "Kimi K3": _model(
        "KimiLinearForCausalLM", "kimi_linear", _experts_only("mxfp4-compressed"), **_KIMI_K3
    ),
    "GLM-4.5": _model("Glm4MoeForCausalLM", "glm4_moe", head_dim=128),
    "GLM-5": _model("GlmMoeDsaForCausalLM", "glm_moe_dsa", _FP8, **_DEEPSEEK_V3),
    "MiniMax-M2": _model(
        "MiniMaxM2ForCausalLM", "minimax_m2", _FP8, rotary_dim=64, scoring_func="sigmoid"
    ),
    "Llama 4": _model("Llama4ForCausalLM", "llama4_text"),
    "Mixtral": _model("MixtralForCausalLM", "mixtral"),
    "Nemotron 3 Nano": _model(
        "NemotronHForCausalLM",
        "nemotron_h",
        hybrid_override_pattern="ME*E",
        hidden_size=2688,
        moe_intermediate_size=1856,
        n_routed_experts=128,
        num_experts_per_tok=6,
    ),
}
