"""Layers of experts that SGLang would run on Triton.

Its dispatcher has by then turned each id into an index among this GPU's experts, or -1.
"""

from typing import Any

import torch
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput
from torch import Tensor

from cubinet._integrations.serving.decisions import Declined, decline_if
from cubinet._integrations.serving.experts import (
    Experts,
    Function,
    Weights,
    check_routing,
    check_shard,
    take_over,
)
from cubinet._integrations.serving.linear import check_blocks

_FORMATS = {"Fp8MoEMethod": "FP8", "Mxfp4MoEMethod": "MXFP4"}
_TYPES = {torch.bfloat16: "BF16", torch.float16: "FP16"}
_FUNCTIONS = {
    ("silu", True): Function("silu"),
    ("gelu", True): Function("gelu"),
    ("gelu_tanh", True): Function("gelu_tanh"),
    ("silu", False): Function("silu", "none"),
    ("gelu", False): Function("gelu", "none"),
    ("relu2", False): Function("relu2", "none"),
}


def _replace(layer: Any, name: str, tensor: Tensor | None) -> None:
    if tensor is None:
        setattr(layer, name, None)
    else:
        getattr(layer, name).data = tensor


class _OnCubinet:
    """Overrides all that a quantisation method does once its weights are loaded."""

    cubinet: Experts

    def process_weights_after_loading(self, layer: Any) -> None:
        self.cubinet.prepare(layer, _replace)
        for name in "w13_weight_bias", "w2_weight_bias":
            if (bias := getattr(layer, name, None)) is not None:
                _replace(layer, name, bias.data.to(layer.params_dtype))

    def restore_weights_before_loading(self, layer: Any) -> None:
        if self.cubinet.weights.is_packed:
            raise RuntimeError(
                "cubinet has repacked these MXFP4 experts, so they cannot take new weights. "
                "Start the server without CUBINET_SERVE to update them."
            )

    def apply(self, layer: Any, dispatch_output: Any) -> Any:
        config, x = layer.moe_runner_config, dispatch_output.hidden_states
        ids, weights = (
            dispatch_output.topk_output.topk_ids,
            dispatch_output.topk_output.topk_weights,
        )
        if config.routed_scaling_factor not in (None, 1):
            weights = weights * config.routed_scaling_factor
        out = x if config.inplace else None
        return StandardCombineInput(self.cubinet.run(layer, x, ids, weights, out=out))


def kind_of(module: Any) -> str | None:
    if not isinstance(module, FusedMoE):
        return None
    name = type(module.quant_method).__name__
    plain = _TYPES.get(module.params_dtype) if name == "UnquantizedFusedMoEMethod" else None
    return f"{plain or _FORMATS.get(name, 'other')} expert"


def take(layer: Any) -> None:
    method, config = layer.quant_method, layer.moe_runner_config
    if hasattr(method, "cubinet"):  # new weights have been loaded
        return
    decline_if(type(layer) is not FusedMoE, f"the layer is a {type(layer).__name__}")
    weights, function = _weights_of(method), _function_of(config)
    backend, dispatcher = layer.runner_backend, type(layer.dispatcher).__name__
    decline_if(
        backend is None or not backend.is_triton(),
        f"the MoE runner is {getattr(backend, 'value', None)}, and cubinet only replaces triton",
    )
    decline_if(dispatcher != "StandardDispatcher", f"{dispatcher} sends tokens between GPUs")
    decline_if(config.apply_router_weight_on_input, "routing weights scale the experts' input")
    decline_if(config.no_combine, "the model sums the experts' results itself")
    decline_if(config.use_tp_all_gather_activation, "activations are gathered between GPUs")
    decline_if(
        weights.is_packed and function.gating != "interleaved", "these are not gpt-oss's experts"
    )
    _, hidden, intermediate = layer.w2_weight.shape
    intermediate *= 2 if weights.is_packed else 1
    decline_if(hidden != layer.hidden_size, "the hidden size is padded")
    decline_if(weights.format == "FP8" and intermediate % 128, "a shard ends inside a block")
    check_routing(config.num_local_experts, config.top_k or 0)
    check_shard(weights, layer.params_dtype, hidden, intermediate)
    bias = "weight_bias" if layer.with_bias else None
    take_over(method, _OnCubinet, Experts(weights, function, bias))


def _weights_of(method: Any) -> Weights:
    name = type(method).__name__
    if name == "UnquantizedFusedMoEMethod":
        return Weights("16-bit")
    if name == "Mxfp4MoEMethod":
        return Weights("MXFP4", scales="weight_scale")
    decline_if(name != "Fp8MoEMethod", f"{name} is unknown")
    decline_if(method.use_mxfp8 or method.is_fp4_expert, "the format is not E4M3 in blocks")
    check_blocks(method.weight_block_size)
    check_blocks(method.w2_weight_block_size or method.weight_block_size)
    return Weights("FP8", scales="weight_scale_inv")


def _function_of(config: Any) -> Function:
    names = "gemm1_alpha", "gemm1_beta", "gemm1_clamp_limit", "swiglu_limit"
    given = {name: value for name in names if (value := getattr(config, name)) is not None}
    kind = config.activation, config.is_gated
    if kind in _FUNCTIONS and not given:
        return _FUNCTIONS[kind]
    if kind == ("silu", True) and all(value > 0 for value in given.values()):
        if given.keys() == {"swiglu_limit"}:
            return Function("silu", "stacked", config.swiglu_limit)
        if given.keys() == {"gemm1_alpha", "gemm1_clamp_limit"} and config.gemm1_alpha == 1.702:
            limit = config.gemm1_clamp_limit
            return Function(
                "gpt_oss", "interleaved" if config.gate_up_interleaved else "stacked", limit
            )
    settings = "".join(f", {name} {value}" for name, value in given.items())
    raise Declined(f"the activation is {config.activation}{settings}")
