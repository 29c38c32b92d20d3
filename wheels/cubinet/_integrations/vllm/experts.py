"""Layers of experts. vLLM still routes, runs the shared experts, and sums over the GPUs."""

import copy
import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor

from cubinet._integrations.serving import comparison, probes
from cubinet._integrations.serving.comparison import Plan
from cubinet._integrations.serving.decisions import decline_if
from cubinet._integrations.serving.experts import Experts, scale_input, take_over
from cubinet._integrations.serving.problem import Problem, holds_experts
from cubinet._integrations.vllm import formats, packages, parameters, settings, transfers
from cubinet._integrations.vllm.context import forward_context

_ARGUMENTS = "layer", "x", "topk_weights", "topk_ids", "shared_experts", "shared_experts_input"


class _OnCubinet:
    """Overrides all that a quantisation method does once its weights are loaded."""

    cubinet: Experts
    moe_kernel: Any  # None, unless tokens travel between GPUs

    accepts_quantized_input = False
    is_monolithic = False
    skip_forward_padding = False
    has_unpadded_output = False
    supports_pre_processed_weights = False

    def process_weights_after_loading(self, layer: Any) -> None:
        self.cubinet.prepare(layer)

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        """With none, DeepGEMM's warm-up passes the layer by."""

    def maybe_make_prepare_finalize(self, routing_tables: object = None) -> None:
        """`moe_kernel` has one if it is needed."""

    def apply(
        self, layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **shared: object
    ) -> Tensor:
        problem = self.cubinet.problem
        if self.moe_kernel is not None:
            return self.moe_kernel.apply(
                hidden_states=x,
                w1=getattr(layer, f"w13_{problem.weights.values}"),
                w2=getattr(layer, f"w2_{problem.weights.values}"),
                topk_weights=topk_weights,
                topk_ids=topk_ids,
                activation=layer.activation,
                global_num_experts=layer.global_num_experts,
                expert_map=layer.expert_map,
                apply_router_weight_on_input=problem.scales_input,
                **shared,
            )
        if problem.scales_input:
            x, topk_weights = scale_input(x, topk_weights)
        return self.cubinet.run(layer, x, topk_ids, topk_weights, layer.expert_map)


def kind_of(module: Any) -> str | None:
    """A layer is known by its runner, the module that holds the module with the weights."""
    layer = next(filter(holds_experts, module.children()), None)
    return None if layer is None else f"{formats.name_of(layer)} expert"


def plan(runner: Any, model: Any) -> Plan:
    from cubinet._integrations.vllm import modular

    packages.check(model, "experts")
    layer = runner.routed_experts
    method, moe = layer.quant_method, layer.moe_config
    settings.check(runner, layer)
    problem = _problem_of(layer)
    problem.check(layer)
    probes.check_arguments(method.apply, _ARGUMENTS)
    probes.check_arguments(method.process_weights_after_loading, ["layer"])
    decline_if(
        layer.expert_map is not None and layer.expert_map.dtype != torch.int32,
        "the expert map is not int32",
    )
    replace, release = parameters.editors()
    in_fp8 = settings.sends_fp8(moe) and problem.keeps_fp8_tokens
    if is_modular := settings.tokens_travel(moe):
        modular.make_kernel(_on_one_rank(moe), layer, in_fp8)  # only to see that it can be made

    def take(taken: Any) -> None:
        layer = taken.routed_experts
        method = layer.quant_method
        if hasattr(method, "cubinet"):  # experts that several layers share
            return
        take_over(method, _OnCubinet, Experts(problem, replace, release))
        method.experts_cls = modular.CubinetExperts  # for vLLM's table of back ends
        if is_modular:
            method.moe_kernel = modular.make_kernel(layer.moe_config, layer, in_fp8)
        if problem.weights.is_packed:
            transfers.refuse_saving(layer)

    return Plan(
        name=str(problem),
        key=f"{type(method).__name__} {problem!r} {moe.num_experts} {is_modular} {in_fp8}",
        take=take,
        copy=functools.partial(_copy_of, runner),
        results=functools.partial(_results, method.is_monolithic),
        is_quantized=problem.weights.format != "16-bit",
    )


def _problem_of(layer: Any) -> Problem:
    moe, weights = layer.moe_config, formats.weights_of(layer)
    sizes = moe.hidden_dim, moe.intermediate_size_per_partition
    unpadded = moe.hidden_dim_unpadded, moe.intermediate_size_per_partition_unpadded
    # Only MXFP4's padding starts as zeros. vLLM clears the others' as it converts them.
    decline_if(weights.format != "MXFP4" and sizes != unpadded, "vLLM has padded the sizes")
    # GPTQ's method makes biases before it knows whether the checkpoint has any.
    has_bias = moe.has_bias or getattr(layer, "_loaded_expert_biases", None)
    return Problem(
        weights,
        settings.function_of(layer),
        "bias" if has_bias else None,
        moe.in_dtype,
        moe.num_local_experts,
        moe.experts_per_token,
        *sizes,
        scales_input=layer.apply_router_weight_on_input,
    )


def _on_one_rank(moe: Any) -> Any:
    """The same share of the same layer, to which no other rank sends tokens."""
    alone = copy.copy(moe)
    parallel = moe.moe_parallel_config
    alone.moe_parallel_config = dataclasses.replace(parallel, dp_size=1, pcp_size=1, sp_size=1)
    return alone


def _copy_of(runner: Any) -> Any:
    layer = runner.routed_experts
    copied = comparison.duplicate(runner, layer, layer.quant_method)
    layer = copied.routed_experts
    layer.moe_config = layer.quant_method.moe = _on_one_rank(layer.moe_config)
    return copied


def _results(stock_routes: bool, runner: Any) -> list[Tensor]:
    """If vLLM's kernels route for themselves, cubinet's get the choices of the layer's router."""
    layer = runner.routed_experts
    method, moe = layer.quant_method, layer.moe_config
    device, hidden = next(layer.parameters()).device, moe.hidden_dim_unpadded
    held = 0 if layer.expert_map is None else int(layer.expert_map.argmax())
    method.process_weights_after_loading(layer)
    results = []
    for x in comparison.samples(hidden, moe.in_dtype, device):
        logits = comparison.sample_logits(len(x), moe.num_experts, held, device)
        if not method.skip_forward_padding:
            x = torch.nn.functional.pad(x, (0, moe.hidden_dim - hidden))
        with forward_context():
            if stock_routes:
                logits = logits.to(moe.router_logits_dtype)
            if method.is_monolithic:
                result = layer.forward_monolithic(x=x, router_logits=logits)
            else:
                if stock_routes:
                    weights, ids = runner.router.select_experts(x, logits)
                else:
                    best, ids = logits.topk(moe.experts_per_token)
                    weights, ids = best.sigmoid(), ids.to(method.topk_indices_dtype or torch.int32)
                result = layer.forward_modular(x=x, topk_weights=weights, topk_ids=ids)
        results.append(result[:, :hidden].clone())
    return results
