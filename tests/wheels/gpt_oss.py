"""A small checkpoint with the names and formats of gpt-oss's own."""

import torch
import transformers
from safetensors.torch import save_file


def save_gpt_oss_in_mxfp4(folder, hidden):
    sizes = {"hidden_size": hidden, "intermediate_size": 96, "head_dim": 16, "vocab_size": 32}
    counts = {"num_hidden_layers": 1, "num_local_experts": 4, "num_experts_per_tok": 2}
    config = transformers.GptOssConfig(**sizes, **counts, num_attention_heads=8)
    tensors = transformers.GptOssForCausalLM(config).state_dict()
    for name in "gate_up_proj", "down_proj":
        name = f"model.layers.0.mlp.experts.{name}"
        experts, k, n = tensors.pop(name).shape
        groups = experts, n, k // 32
        tensors[f"{name}_blocks"] = torch.randint(256, (*groups, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(122, 126, groups, dtype=torch.uint8)
        tensors[f"{name}_bias"] = torch.randn(experts, n)
    config.architectures = ["GptOssForCausalLM"]
    config.quantization_config = {"quant_method": "mxfp4"}
    config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors")
    return tensors
