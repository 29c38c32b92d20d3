"""Layers of experts. vLLM still routes, runs the shared experts, and sums over the GPUs."""

from typing import Any

from torch import Tensor
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.utils import replace_parameter

from cubinet._integrations.serving.decisions import Declined, decline_if
from cubinet._integrations.serving.experts import (
    Experts,
    Function,
    check_routing,
    check_shard,
    take_over,
)
from cubinet._integrations.vllm import formats, versions

_FUNCTIONS = {
    "silu": Function("silu"),
    "gelu": Function("gelu"),
    "gelu_tanh": Function("gelu_tanh"),
    "silu_no_mul": Function("silu", "none"),
    "gelu_no_mul": Function("gelu", "none"),
    "gelu_tanh_no_mul": Function("gelu_tanh", "none"),
    "relu2_no_mul": Function("relu2", "none"),
}


class _OnCubinet:
    """Overrides all that a quantisation method does once its weights are loaded."""

    cubinet: Experts

    is_monolithic = False
    skip_forward_padding = False
    has_unpadded_output = False
    supports_pre_processed_weights = False

    def process_weights_after_loading(self, layer: Any) -> None:
        self.cubinet.prepare(layer, replace_parameter)

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        """With none, DeepGEMM's warm-up passes the layer by."""

    def maybe_make_prepare_finalize(self, routing_tables: object = None) -> None:
        """No tokens travel between GPUs."""

    def apply(
        self, layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **_: object
    ) -> Tensor:
        return self.cubinet.run(layer, x, topk_ids, topk_weights, layer.expert_map)


def kind_of(module: Any) -> str | None:
    if not isinstance(module, MoERunner):
        return None
    return f"{formats.name_of(module.routed_experts)} expert"


def take(runner: Any, config: Any) -> None:
    layer = runner.routed_experts
    method, moe = layer.quant_method, layer.moe_config
    if hasattr(method, "cubinet"):  # experts that several layers share
        return
    for part in runner, layer:
        name = type(part).__name__
        decline_if(name not in versions.PLAIN_CLASSES, f"the model has its own {name}")
    decline_if(moe.moe_backend != "auto", f"the MoE backend is set to {moe.moe_backend}")
    decline_if(method.moe_kernel is not None, "the model has set up a kernel already")
    decline_if(layer.apply_router_weight_on_input, "routing weights scale the experts' input")
    _check_parallelism(moe.moe_parallel_config)
    versions.check_settings(layer)

    weights, function = formats.weights_of(layer), _function_of(layer)
    versions.check_padding(moe, weights)
    check_routing(moe.num_local_experts, moe.experts_per_token)
    check_shard(weights, moe.in_dtype, moe.hidden_dim, moe.intermediate_size_per_partition)
    bias = "bias" if versions.has_bias(layer) else None
    take_over(method, _OnCubinet, Experts(weights, function, bias))


def _check_parallelism(parallel: Any) -> None:
    spread = parallel.dp_size > 1 or parallel.pcp_size > 1 or parallel.sp_size > 1
    decline_if(spread, "data, context or sequence parallelism sends tokens between GPUs")
    decline_if(parallel.enable_eplb, "expert load balancing is enabled")


def _function_of(layer: Any) -> Function:
    name, limit = layer.activation.value, layer.swiglu_limit
    alpha, beta = layer.swiglu_alpha, layer.swiglu_beta
    if name == "swigluoai" and limit in (None, 7) and alpha in (None, 1.702) and beta in (None, 1):
        return Function("gpt_oss", "interleaved", 7.0)
    if name == "swigluoai_uninterleave" and (alpha, beta) == (1.702, 1) and (limit or 0) > 0:
        return Function("gpt_oss", "stacked", limit)
    if name in _FUNCTIONS and alpha in (None, 1) and beta in (None, 0):
        if limit is None:
            return _FUNCTIONS[name]
        if name == "silu" and limit > 0:
            return Function("silu", "stacked", limit)
    settings = {"limit": limit, "alpha": alpha, "beta": beta}
    given = "".join(f", {key} {value}" for key, value in settings.items() if value is not None)
    raise Declined(f"the activation is {name}{given}")
