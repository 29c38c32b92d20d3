"""The gate and top-k of a layer of experts, as one call of `moe_gate`.

vLLM's runner calls its gate, and hands the logits to its router. Here the gate only passes the
tokens on, and the step of the router that computes the choices multiplies them too. All that vLLM
does with the choices afterwards, such as capturing them, stays as it is.
"""

import copy
import functools
import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cubinet._integrations.serving import comparison, probes
from cubinet._integrations.serving.comparison import Plan
from cubinet._integrations.serving.decisions import decline_if
from cubinet._integrations.vllm import settings
from cubinet._integrations.vllm.context import forward_context
from cubinet.torch import moe_gate

_GATES = "GateLinear", "ReplicatedLinear"
_ROUTER = "top_k", "global_num_experts", "scoring_func", "renormalize"
_ARGUMENTS = "hidden_states", "router_logits", "indices_type", "input_ids"
_LARGE_BATCH = 1024  # which needs the kernels that serve any batch
_MOST_EXPERTS = 512  # beyond them, moe_route has a slower path


class _Deferred(NamedTuple):
    """Stands for the logits that a gate would give for these tokens."""

    x: Tensor
    gate: Any


def _forward(runner: Any, *arguments: Any, **named: Any) -> Any:
    """Only for this call, the runner's gate defers. The module is still there, for the loaders."""
    if (gate := runner._modules.get("gate")) is not None:
        vars(runner)["gate"] = lambda x: (_Deferred(x, gate), None)
    try:
        return type(runner)._forward_impl(runner, *arguments, **named)
    finally:
        vars(runner).pop("gate", None)


def _compute_routing(
    router: Any, hidden_states: Tensor, router_logits: Any, indices_type: Any, **named: Any
) -> tuple[Tensor, Tensor]:
    """A model that calls the router itself brings logits, and gets vLLM's kernel."""
    stock = type(router)._compute_routing
    if not isinstance(router_logits, _Deferred):
        arguments = hidden_states, router_logits, indices_type
        return tuple(stock(router, *arguments, **named))
    x, gate = router_logits
    # A release that skips the tokens that pad a batch has this beside the router.
    find_padding = getattr(sys.modules[stock.__module__], "get_moe_padding_mask", None)
    ids, weights = moe_gate(
        x,
        gate.weight,
        router.top_k,
        router.scoring_func,
        router.renormalize,
        padding=find_padding and find_padding(len(x)),
    )
    return weights, ids


def kind_of(module: Any) -> str | None:
    """Only plain routers count, whose runner holds the gate and has had its experts taken."""
    method = getattr(getattr(module, "routed_experts", None), "quant_method", None)
    is_taken = hasattr(method, "cubinet") and getattr(module, "gate", None) is not None
    is_plain = type(getattr(module, "router", None)).__name__ == "FusedTopKRouter"
    return "router" if is_taken and is_plain else None


def plan(runner: Any, model: Any) -> Plan:
    gate, router, moe = runner.gate, runner.router, runner.moe_config
    for part, known in (runner, ["MoERunner"]), (gate, _GATES):
        decline_if(type(part).__name__ not in known, f"the model has its own {type(part).__name__}")
    decline_if(settings.tokens_travel(moe), "tokens travel between GPUs")
    decline_if(router.eplb_state is not None, "experts are balanced")
    decline_if(runner.shared_expert_gate is not None, "the gate also serves a shared expert")
    decline_if(gate._forward_hooks or gate._forward_pre_hooks, "the gate has hooks")
    decline_if(gate.bias is not None, "the gate has a bias")
    method = type(gate.quant_method).__name__
    decline_if(method != "UnquantizedLinearMethod", f"the gate's method is {method}")
    dtypes = {moe.in_dtype, gate.weight.dtype, getattr(gate, "out_dtype", None) or moe.in_dtype}
    decline_if(dtypes != {torch.bfloat16}, "the gate or its logits are not BF16")
    count, hidden = gate.weight.shape
    decline_if(hidden != moe.hidden_dim, "the gate and the experts get different tokens")
    decline_if(count % 8 or hidden % 8, f"{count} x {hidden} is no multiple of 8 x 8")
    decline_if(count > _MOST_EXPERTS, f"there are more than {_MOST_EXPERTS} experts")
    scoring = router.scoring_func
    decline_if(scoring not in ("softmax", "sigmoid"), f"the scores are {scoring}")
    probes.check_constructor(router, type(router), _ROUTER)
    probes.check_arguments(router._compute_routing, _ARGUMENTS)
    # An archive that was built for one server's use may lack them.
    moe_gate(
        gate.weight.new_zeros(_LARGE_BATCH, hidden),
        gate.weight,
        router.top_k,
        scoring,
        False,
        padding=None,
    )
    name = f"a router of {router.top_k} in {count} experts"
    return Plan(
        name=name,
        key=f"{name} {type(gate).__name__} {hidden} {scoring} {router.renormalize}",
        take=_take,
        copy=functools.partial(_copy_of, runner),
        results=_results,
        is_quantized=False,
    )


def _take(runner: Any) -> None:
    vars(runner)["_forward_impl"] = functools.partial(_forward, runner)
    vars(runner.router)["_compute_routing"] = functools.partial(_compute_routing, runner.router)


def _copy_of(runner: Any) -> Any:
    """In place of a result, its experts give each token's weights for all experts."""
    copied = comparison.duplicate(runner, runner.gate, runner.router)
    layer = copied._modules["routed_experts"] = copy.copy(runner.routed_experts)
    count = len(copied.gate.weight)

    def spread(*, topk_weights: Tensor, topk_ids: Tensor, **_: object) -> Tensor:
        zeros = topk_weights.new_zeros(len(topk_ids), count)
        return zeros.scatter_add(1, topk_ids.long(), topk_weights)

    vars(layer)["forward_modular"] = spread
    copied._shared_experts = None
    return copied


def _results(runner: Any) -> list[Tensor]:
    """Each token picks one column of the gate, so no rounding can change its choices."""
    weight = runner.gate.weight
    tokens = min(16, weight.shape[1])
    weight[:, :tokens] = comparison.sample_logits(tokens, len(weight), 0, weight.device).T
    x = torch.eye(tokens, weight.shape[1], dtype=weight.dtype, device=weight.device)
    with forward_context():
        return [runner._forward_impl(x, x, None)]
