"""The config.json of each model that is measured or checked, and of each format."""

import json
from pathlib import Path
from typing import Any

Config = dict[str, Any]

_COMMON: Config = {
    "hidden_act": "silu",
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}
QWEN3_30B: Config = _COMMON | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_hidden_layers": 48,
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "rope_theta": 1e6,
    "vocab_size": 151936,
}
GPT_OSS_20B: Config = _COMMON | {
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "num_hidden_layers": 24,
    "hidden_size": 2880,
    "intermediate_size": 2880,
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "sliding_window": 128,
    "vocab_size": 201088,
}


def _compressed(form: str, weights: Config, tokens: Config | None = None) -> Config:
    group = {"targets": ["Linear"], "weights": weights, "input_activations": tokens}
    return {
        "quant_method": "compressed-tensors",
        "format": form,
        "config_groups": {"group_0": group},
        "ignore": ["lm_head", "re:.*self_attn.*", "re:.*gate$"],
    }


def _modelopt(algorithm: str) -> Config:
    ignored = ["lm_head", "*self_attn*", "*mlp.gate"]
    return {"quant_method": "modelopt", "quant_algo": algorithm, "ignore": ignored}


_FP8: Config = {"num_bits": 8, "type": "float", "symmetric": True}
_INT4: Config = {"num_bits": 4, "type": "int", "strategy": "group"}
_EXPERTS = [f"mlp.experts.0.{name}_proj" for name in ("gate", "up", "down")]
_BLOCKS: Config = {
    "quant_method": "fp8",
    "activation_scheme": "dynamic",
    "weight_block_size": [128, 128],
    "modules_to_not_convert": [f"model.layers.{layer}.mlp.gate" for layer in range(48)],
}

FORMATS: dict[str, Config | None] = {
    "bf16": None,
    "fp8": _BLOCKS,
    "fp8-compressed": _compressed(
        "float-quantized",
        _FP8 | {"strategy": "block", "block_structure": [128, 128]},
        _FP8 | {"strategy": "group", "group_size": 128, "dynamic": True},
    )
    | {"ignore": ["lm_head", "re:.*gate$"]},
    "fp8-channel": _compressed(
        "float-quantized",
        _FP8 | {"strategy": "channel"},
        _FP8 | {"strategy": "token", "dynamic": True},
    ),
    "fp8-tensor": _modelopt("FP8"),
    "fp8-tensor-compressed": _compressed(
        "float-quantized", _FP8 | {"strategy": "tensor"}, _FP8 | {"strategy": "tensor"}
    ),
    "mxfp8": _modelopt("MXFP8"),
    "mxfp8-compressed": _compressed(
        "mxfp8-quantized",
        _FP8 | {"strategy": "group", "group_size": 32, "scale_dtype": "torch.uint8"},
    ),
    "nvfp4": _modelopt("NVFP4") | {"group_size": 16},
    "nvfp4-compressed": _compressed(
        "nvfp4-pack-quantized", _FP8 | {"num_bits": 4, "strategy": "tensor_group", "group_size": 16}
    ),
    "mxfp4": {"quant_method": "mxfp4"},
    # As DeepSeek-V4 has them: MXFP4 experts among FP8 layers.
    "mxfp4-fp8": _BLOCKS | {"store_dtype": "mxfp4"},
    "mxfp4-compressed": _compressed(
        "mxfp4-pack-quantized",
        {"num_bits": 4, "type": "float", "strategy": "group", "group_size": 32, "symmetric": True}
        | {"scale_dtype": "torch.uint8"},
    ),
    "int4": _compressed("pack-quantized", _INT4 | {"group_size": 32, "symmetric": True}),
    "int4-zeros": _compressed("pack-quantized", _INT4 | {"group_size": 128, "symmetric": False}),
    "int4-fp8": _compressed(
        "pack-quantized",
        _INT4 | {"group_size": 128, "symmetric": True},
        _FP8 | {"strategy": "token", "dynamic": True},
    ),
    "gptq": {
        "quant_method": "gptq",
        "bits": 4,
        "group_size": 128,
        "sym": True,
        "desc_act": False,
        "modules_in_block_to_quantize": _EXPERTS,
        "dynamic": {"-:.*self_attn.*": {}, "-:.*mlp.gate$": {}},  # the same, for SGLang
    },
    "awq": {
        "quant_method": "awq",
        "bits": 4,
        "group_size": 128,
        "zero_point": True,
        "modules_to_not_convert": ["self_attn", "mlp.gate"],
    },
}

_ONE_LAYER: Config = {"num_hidden_layers": 1, "vocab_size": 1024}
_QWEN3 = QWEN3_30B | _ONE_LAYER | {"num_experts": 16, "num_experts_per_tok": 4}
_SHARED = _QWEN3 | {
    "architectures": ["Qwen2MoeForCausalLM"],
    "model_type": "qwen2_moe",
    "num_attention_heads": 16,
    "shared_expert_intermediate_size": 1024,
}
_GPT_OSS = GPT_OSS_20B | _ONE_LAYER | {"num_local_experts": 8}

# Each is an architecture and a format, with one layer of full-sized experts.
SMALL = {
    **{form: (_QWEN3, form) for form in FORMATS if form != "mxfp4"},
    "shared-bf16": (_SHARED, "bf16"),
    "shared-fp8": (_SHARED, "fp8"),
    "gpt-oss-bf16": (_GPT_OSS, "bf16"),
    "gpt-oss-mxfp4": (_GPT_OSS, "mxfp4"),
}


def write_model(folder: Path, architecture: Config, form: str) -> Path:
    quantization = {"quantization_config": FORMATS[form]} if FORMATS[form] else {}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(architecture | quantization))
    return folder
