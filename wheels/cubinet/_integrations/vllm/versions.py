"""All that differs between the tested releases of vLLM, which are 0.26 and 0.35."""

from typing import Any

from cubinet._integrations.serving.decisions import decline_if
from cubinet._integrations.serving.experts import Weights
from cubinet.torch._packing import Checkpoint

# Runners and layers that compute as their base classes do. 0.35 gives gpt-oss a loader of its own.
PLAIN_CLASSES = (
    *("MoERunner", "TransformersMoERunner"),
    *("RoutedExperts", "TransformersRoutedExperts", "GptOssRoutedExperts"),
)

# 0.35 merges the first into the second.
COMPRESSED_INT4_METHODS = "CompressedTensorsWNA16MarlinMoEMethod", "CompressedTensorsWNA16MoEMethod"

# Settings of 0.35's FusedMoEConfig that ask something of the kernels.
_REQUESTS = {
    "_defer_moe_finalize": "the model sums the experts' results itself",
    "qat_activation_key": "the model quantises tokens as it did in training",
    "tp_shard_with_padding": "the shards are padded",
}

# Folders of 0.35's vllm.models with kernels that read the weights of vLLM's layers.
_SPECIALISED = (
    *("deepseek_v41", "flint", "glm5next", "inkling", "inkling2"),
    *("kimi_k3", "minimax_m3", "muse_spark", "nemotron_shortcut"),
)


def has_own_kernels(model: Any) -> bool:
    packages = tuple(f"vllm.models.{name}." for name in _SPECIALISED)
    return any(type(module).__module__.startswith(packages) for module in model.modules())


def check_settings(layer: Any) -> None:
    for name, meaning in _REQUESTS.items():
        decline_if(getattr(layer.moe_config, name, None), meaning)
    loader = getattr(layer, "shared_expert_online_loader", None)
    decline_if(loader is not None, "shared experts are quantised into the layer")


def check_padding(moe: Any, weights: Weights) -> None:
    """Only MXFP4's padding starts as zeros. 0.35 clears the others' as it converts them."""
    sizes = moe.hidden_dim, moe.intermediate_size_per_partition
    unpadded = moe.hidden_dim_unpadded, moe.intermediate_size_per_partition_unpadded
    decline_if(weights.format != "MXFP4" and sizes != unpadded, "vLLM has padded the sizes")


def has_bias(layer: Any) -> bool:
    """0.35 makes biases for GPTQ before it knows whether the checkpoint has any."""
    if getattr(layer, "w13_bias", None) is None:
        decline_if(layer.moe_config.has_bias, "vLLM loaded no biases for them")
        return False
    return bool(layer.moe_config.has_bias or getattr(layer, "_loaded_expert_biases", None))


def expert_blocks_of(method: Any) -> Any:
    """0.35 splits the checkpoint's blocks where a shard would end inside one."""
    return getattr(method, "moe_block_shape", None) or method.weight_block_size


def compressed_layout_of(layer: Any) -> Checkpoint:
    """0.26 transposes compressed-tensors' INT4 as it loads, which gives GPTQ's second layout."""
    return "gptq_v2" if layer.w13_weight_packed.is_transposed else "compressed-tensors"


def linear_backend_of(config: Any) -> str:
    """0.35 also takes a backend for each format."""
    by_format = getattr(config.kernel_config, "linear_backend_per_quant", None) or {}
    return str(by_format.get("fp8_block_w8a8") or config.kernel_config.linear_backend)


def quantized_input_of(kernel: Any) -> Any:
    """In 0.35 the layer before may hand over tokens that it has quantised for this kernel."""
    return kernel.input_quant_key() if hasattr(kernel, "input_quant_key") else None
