"""Layers of experts that SGLang would run on Triton or, in INT4 and NVFP4, on Marlin."""

import functools
from typing import Any

from torch import Tensor

from cubinet._integrations.serving import comparison, probes
from cubinet._integrations.serving.comparison import Plan
from cubinet._integrations.serving.decisions import Declined, decline_if
from cubinet._integrations.serving.experts import Experts, drop, take_over
from cubinet._integrations.serving.problem import Function, Problem, holds_experts
from cubinet._integrations.sglang import formats

# Of MoeRunnerConfig. The plug-in reads each of these, or it concerns only routing.
_SETTINGS = """
    activation apply_router_weight_on_input gate_up_interleaved gemm1_alpha gemm1_beta
    gemm1_clamp_limit hidden_size inplace intermediate_size_per_partition is_gated layer layer_id
    num_experts num_fused_shared_experts num_local_experts params_dtype routed_scaling_factor
    routing_method_type runner_backend swiglu_limit top_k
""".split()  # noqa: SIM905
# A layer gains these after it is built, but they concern only padding and other runners.
_ADDED = {"fp8_activations", "loaded_intermediate_size", "use_padded_loading"}
# These models have kernels of their own that read the experts' weights.
_READERS = "sglang.srt.models.beam", "sglang.srt.models.inkling"
_FUNCTIONS = {
    ("silu", True): Function("silu"),
    ("gelu", True): Function("gelu"),
    ("gelu_tanh", True): Function("gelu_tanh"),
    ("silu", False): Function("silu", "none"),
    ("gelu", False): Function("gelu", "none"),
    ("relu2", False): Function("relu2", "none"),
}
_SITU_BETA = 4.0  # which SGLang's kernels take if the model gives none
_ADVICE = "Start the server without CUBINET_SERVE to do that."
_NO_EXPORT = (
    f"cubinet runs the experts, so they are not in the format that SGLang exports. {_ADVICE}"
)
_NO_UPDATE = f"cubinet has repacked the experts, so they cannot take new weights. {_ADVICE}"


class _OnCubinet:
    """Overrides all that a quantisation method does once its weights are loaded."""

    cubinet: Experts
    runner: Any

    def process_weights_after_loading(self, layer: Any) -> None:
        self.cubinet.prepare(layer)

    def restore_weights_before_loading(self, layer: Any) -> None:
        if self.cubinet.problem.weights.is_packed:
            raise RuntimeError(_NO_UPDATE)

    def get_moe_runner_backend(self, layer: Any) -> Any:
        return self.runner.runner_backend

    def apply(self, layer: Any, dispatch_output: Any) -> Any:
        return self.runner.run(dispatch_output, layer)


def kind_of(module: Any) -> str | None:
    return f"{formats.name_of(module)} expert" if holds_experts(module) else None


def plan(layer: Any, model: Any) -> Plan:
    from sglang.srt.model_executor.model_runner_components.weight_exporter import WeightExporter

    from cubinet._integrations.sglang.runner import make_runner

    decline_if(type(layer).__name__ != "FusedMoE", f"the layer is a {type(layer).__name__}")
    decline_if(
        type(model).__module__.startswith(_READERS),
        "the model has kernels of its own that read the weights",
    )
    added = sorted(vars(layer).keys() - layer.cubinet_attributes - _ADDED)
    decline_if(added, f"the model has set {', '.join(added)} on the layer")
    method, owner, problem = layer.quant_method, formats.owner_of_format(layer), _problem_of(layer)
    _check_settings(layer, problem)
    problem.check(layer)
    probes.check_arguments(method.apply, ("layer", "dispatch_output"))
    decline_if(
        not hasattr(WeightExporter, "_weight_export_unsupported_reason"),
        "SGLang could not be kept from exporting the weights",
    )
    runner = make_runner(layer.moe_runner_config)

    def take(taken: Any) -> None:
        take_over(taken.quant_method, _OnCubinet, Experts(problem, _replace, drop))
        taken.runner = taken.quant_method.runner = runner
        # SGLang refuses each export and each update with these words.
        taken._weight_export_error = _NO_EXPORT
        if problem.weights.is_packed:
            taken._derived_weight_cache_error = _NO_UPDATE

    return Plan(
        name=str(problem),
        key=f"{type(owner).__name__} {problem!r} {layer.moe_runner_config.routed_scaling_factor}",
        take=take,
        copy=lambda: comparison.duplicate(layer, method, owner, getattr(owner, "kernel", None)),
        results=functools.partial(_results, problem),
        is_quantized=problem.weights.format != "16-bit",
    )


def _replace(layer: Any, name: str, tensor: Tensor) -> None:
    getattr(layer, name).data = tensor


def _problem_of(layer: Any) -> Problem:
    config, weights = layer.moe_runner_config, formats.weights_of(layer)
    intermediate = config.intermediate_size_per_partition
    if weights.format == "MXFP4":  # which is padded with zeros
        intermediate = 2 * layer.w2_weight.shape[2]
    return Problem(
        weights,
        _function_of(config),
        "weight_bias" if layer.with_bias else None,
        layer.params_dtype,
        config.num_local_experts,
        config.top_k or 0,
        layer.hidden_size,
        intermediate,
        scales_input=config.apply_router_weight_on_input,
    )


def _check_settings(layer: Any, problem: Problem) -> None:
    config, form = layer.moe_runner_config, problem.weights.format
    backend, dispatcher = getattr(layer.runner_backend, "value", None), layer.dispatcher
    # With any other runner, NVFP4 is loaded in another order and routed with other weights.
    replaced = {"INT4": ("triton", "marlin"), "NVFP4": ("marlin",)}.get(form, ("triton",))
    decline_if(
        backend not in replaced,
        f"the MoE runner is {backend}, and cubinet only replaces {replaced[0]}",
    )
    name = type(dispatcher).__name__
    decline_if(name != "StandardDispatcher", f"{name} sends tokens between GPUs")
    decline_if(dispatcher.skip_local_expert_mapping, "ids count all GPUs' experts")
    decline_if(config.no_combine, "the model sums the experts' results itself")
    decline_if(config.use_tp_all_gather_activation, "activations are gathered between GPUs")
    is_gpt_oss = problem.function.activation == "gpt_oss"
    decline_if(
        form == "MXFP4" and problem.function.gating != "interleaved",
        "these are not gpt-oss's experts",
    )
    decline_if(form in ("INT4", "NVFP4") and is_gpt_oss, "the order of gates and ups is unknown")
    probes.check_fields(config, _SETTINGS)


def _function_of(config: Any) -> Function:
    names = "gemm1_alpha", "gemm1_beta", "gemm1_clamp_limit", "swiglu_limit"
    given = {name: value for name in names if (value := getattr(config, name)) is not None}
    kind = config.activation, config.is_gated
    if kind in _FUNCTIONS and not given:
        return _FUNCTIONS[kind]
    is_capped = given.keys() <= {"gemm1_alpha", "gemm1_clamp_limit"}
    if kind == ("situ", True) and is_capped and all(value > 0 for value in given.values()):
        of_gates, of_ups = given.get("gemm1_alpha", _SITU_BETA), given.get("gemm1_clamp_limit", 0)
        return Function("situ", situ_beta=of_gates, situ_linear_beta=of_ups)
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


def _results(problem: Problem, layer: Any) -> list[Tensor]:
    from sglang.srt.layers.moe.token_dispatcher.standard import StandardDispatchOutput
    from sglang.srt.layers.moe.topk import StandardTopKOutput

    device = next(layer.parameters()).device
    layer.quant_method.process_weights_after_loading(layer)
    results = []
    for x in comparison.samples(problem.hidden, problem.dtype, device):
        logits = comparison.sample_logits(len(x), problem.experts, 0, device)
        best, ids = logits.topk(min(problem.top_k, problem.experts))
        choices = StandardTopKOutput(best.sigmoid(), ids.int(), logits)
        combined = layer.run_moe_core(StandardDispatchOutput(x, None, choices))
        results.append(combined.hidden_states.clone())
    return results
