"""The settings of vLLM's layers of experts that the plug-in understands. Others leave the layer."""

from typing import Any

from cubinet._integrations.serving import probes
from cubinet._integrations.serving.decisions import Declined, decline_if
from cubinet._integrations.serving.problem import Function

# Runners and layers that run their experts as their base classes do.
_CLASSES = (
    *("MoERunner", "LatentMoERunner", "TransformersMoERunner"),
    *("RoutedExperts", "GptOssRoutedExperts", "TransformersRoutedExperts"),
)
# Of FusedMoEConfig. The plug-in reads each of these, or it concerns only routing, loading, the sums
# over GPUs or vLLM's choice of kernels.
_CONFIG = """
    activation activation_situ_beta activation_situ_linear_beta defer_moe_finalize_max_num_tokens
    device elastic_ep_max_dp_size experts_per_token has_bias has_hash_routing hidden_dim
    hidden_dim_unpadded in_dtype intermediate_size intermediate_size_per_partition
    intermediate_size_per_partition_unpadded max_capture_size max_num_tokens moe_backend
    moe_parallel_config num_experts num_local_experts num_logical_experts require_decomposed_backend
    require_partial_expert_execution require_routing_replay_capture router_logits_dtype
    routing_method shared_expert_prefix skip_final_all_reduce swiglu_alpha swiglu_beta swiglu_limit
""".split()  # noqa: SIM905
_PARALLEL_CONFIG = """
    all2all_backend dp_rank dp_size enable_eplb ep_rank ep_size pcp_rank pcp_size sp_size tp_rank
    tp_size use_ep
""".split()  # noqa: SIM905
# Of RoutedExperts' constructor, likewise.
_LAYER = """
    apply_router_weight_on_input ckpt_down_proj_name ckpt_gate_proj_name ckpt_up_proj_name
    custom_routing_function e_score_correction_bias expert_map_manager hash_indices_table
    is_fused_checkpoint_transposed layer_name moe_config num_expert_group params_dtype quant_config
    renormalize routed_scaling_factor scoring_func swiglu_alpha swiglu_beta swiglu_limit topk_group
    use_grouped_topk
""".split()  # noqa: SIM905
# Settings of FusedMoEConfig that ask something of the kernels.
_REQUESTS = {
    "_defer_moe_finalize": "the model sums the experts' results itself",
    "qat_activation_key": "the model quantises tokens as it did in training",
    "tp_shard_with_padding": "the shards are padded",
}
# These give the experts a plain list of tokens, with ids among all GPUs' experts.
_ALL_TO_ALL_BACKENDS = "allgather_reducescatter", "deepep_high_throughput"
_FUNCTIONS = {
    "silu": Function("silu"),
    "gelu": Function("gelu"),
    "gelu_tanh": Function("gelu_tanh"),
    "silu_no_mul": Function("silu", "none"),
    "gelu_no_mul": Function("gelu", "none"),
    "gelu_tanh_no_mul": Function("gelu_tanh", "none"),
    "relu2_no_mul": Function("relu2", "none"),
}


def check(runner: Any, layer: Any) -> None:
    for part in runner, layer:
        name = type(part).__name__
        decline_if(name not in _CLASSES, f"the model has its own {name}")
    moe, parallel = layer.moe_config, layer.moe_config.moe_parallel_config
    decline_if(moe.moe_backend != "auto", f"the MoE backend is set to {moe.moe_backend}")
    decline_if(layer.quant_method.moe_kernel is not None, "the model has set up a kernel already")
    for name, meaning in _REQUESTS.items():
        decline_if(getattr(moe, name, None), meaning)
    loader = getattr(layer, "shared_expert_online_loader", None)
    decline_if(loader is not None, "shared experts are quantised into the layer")
    backend = parallel.all2all_backend
    decline_if(
        backend not in _ALL_TO_ALL_BACKENDS
        and (parallel.use_all2all_kernels or backend == "passthrough"),
        f"the all-to-all backend is {backend}",
    )
    probes.check_fields(moe, _CONFIG)
    probes.check_fields(parallel, _PARALLEL_CONFIG)
    base = next(each for each in type(layer).__mro__ if each.__name__ == "RoutedExperts")
    probes.check_constructor(layer, base, _LAYER)


def tokens_travel(moe: Any) -> bool:
    parallel = moe.moe_parallel_config
    return bool(parallel.dp_size > 1 or parallel.pcp_size > 1 or parallel.sp_size > 1)


def sends_fp8(moe: Any) -> bool:
    """DeepEP is for many nodes, where halving the traffic should matter more than fused kernels."""
    return bool(moe.moe_parallel_config.use_deepep_ht_kernels)


def function_of(layer: Any) -> Function:
    name, limit = layer.activation.value, layer.swiglu_limit
    alpha, beta = layer.swiglu_alpha, layer.swiglu_beta
    if name == "swigluoai" and limit in (None, 7) and alpha in (None, 1.702) and beta in (None, 1):
        return Function("gpt_oss", "interleaved", 7.0)
    if name == "swigluoai_uninterleave" and (alpha, beta) == (1.702, 1) and (limit or 0) > 0:
        return Function("gpt_oss", "stacked", limit)
    moe = layer.moe_config
    if name == "situ" and limit is None and alpha in (None, 1) and beta in (None, 0):
        decline_if((moe.activation_situ_beta or 0) <= 0, "the activation situ has no beta")
        of_ups = max(moe.activation_situ_linear_beta or 0, 0)
        return Function("situ", situ_beta=moe.activation_situ_beta, situ_linear_beta=of_ups)
    if name in _FUNCTIONS and alpha in (None, 1) and beta in (None, 0):
        if limit is None:
            return _FUNCTIONS[name]
        if name == "silu" and limit > 0:
            return Function("silu", "stacked", limit)
    settings = {"limit": limit, "alpha": alpha, "beta": beta}
    given = "".join(f", {key} {value}" for key, value in settings.items() if value is not None)
    raise Declined(f"the activation is {name}{given}")
