"""Reads what a module of experts computes, and refuses what the kernels do not."""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from transformers.activations import SiLUActivation
from transformers.integrations import finegrained_fp8
from transformers.integrations import moe as stock
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts

from cubinet.torch._layer import Activation
from cubinet.torch._packing import Gating

# Each setting with the one value that the kernels serve, and what any other value means.
_SERVED = {
    "has_gate": (True, "its gating is not SwiGLU"),
    "has_post_expert_norm": (False, "it normalises each expert's output (has_post_expert_norm)"),
}
_KNOWN = {
    *_SERVED,
    *dir(torch.nn.Module()),
    *("gate_up_proj", "down_proj", "parametrizations", "act_fn"),
    *("has_bias", "gate_up_proj_bias", "down_proj_bias", "is_transposed", "is_concatenated"),
    # These only describe the layer.
    *("config", "layer_idx", "num_experts", "top_k"),
    *("hidden_dim", "hidden_size", "intermediate_dim", "intermediate_size"),
    # Other ranks' experts then have ids outside this layer's, and such ids add nothing.
    "_is_expert_parallel",
}
_NONE: set[str] = set()
_OF_GPT_OSS = {"alpha", "limit"}
_OF_FP8 = {
    *("gate_up_proj_scale_inv", "down_proj_scale_inv", "block_size", "activation_scheme"),
    *("limit", "swiglu_limit", "swiglu_alpha"),
}
_GPT_OSS_ALPHA = 1.702
# In early releases FP8 experts ask for no backend.
_FP8_GATE = getattr(getattr(finegrained_fp8, "FP8Experts", None), "_apply_gate", None)


def _unknown_defaults() -> dict[str, object]:
    """Later releases of transformers add settings, and each may change the result.

    One that the installed release declares is harmless at its default, which older models get.
    """
    declared = inspect.signature(stock.use_experts_implementation).parameters
    others = declared.keys() - _KNOWN - {"experts_class", "experts_interface"}
    return {name: declared[name].default for name in others}


_DEFAULTS = _unknown_defaults()
# Many libraries keep private notes on a module. Those that transformers' own experts read count.
_READ = frozenset(inspect.unwrap(stock.grouped_mm_experts_forward).__code__.co_names)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _names_used_by(kind: type) -> tuple[str, ...]:
    """The attributes that the methods of a class of experts, or transformers, may set or read."""
    own = [each for each in kind.__mro__ if not issubclass(torch.nn.Module, each)]
    members = [member for each in own for member in vars(each).values()]
    methods = [inspect.unwrap(each) for each in members if inspect.isfunction(each)]
    return tuple(sorted(_READ.union(*(method.__code__.co_names for method in methods))))


def _unknown_settings(experts: Any, own: set[str]) -> list[str]:
    attributes: Iterable[str] = experts.__dict__
    if torch.compiler.is_dynamo_compiling():
        # It cannot list a module's attributes, but it can ask for those that any code uses.
        attributes = [name for name in _names_used_by(type(experts)) if name in experts.__dict__]
    held = {*attributes, *experts._parameters, *experts._buffers, *experts._modules}
    unknown = []
    for name in (held - _KNOWN - own) | set(_DEFAULTS):
        if name.startswith("_") and name not in _READ:
            continue
        value = getattr(experts, name, None)
        harmless = [_DEFAULTS[name]] if name in _DEFAULTS else [None, False]
        if not any(type(value) is type(each) and value == each for each in harmless):
            unknown.append(name)
    return sorted(unknown)


def _is_silu(activation: object) -> bool:
    """A subclass may compute anything."""
    return activation is torch.nn.functional.silu or type(activation) in (
        SiLUActivation,
        torch.nn.SiLU,
    )


def refusal(experts: Any, obstacle: str) -> NotImplementedError:
    return NotImplementedError(
        f"cubinet cannot run {type(experts).__name__}: {obstacle}. "
        'Use experts_implementation="grouped_mm".'
    )


def gpt_oss_limit(experts: Any, alpha: float) -> float:
    if alpha != _GPT_OSS_ALPHA:
        raise refusal(experts, f"its SwiGLU's alpha is {alpha}, not {_GPT_OSS_ALPHA}")
    return _limit_of(experts)


def _limit_of(experts: Any) -> float:
    if experts.limit is not None and experts.limit <= 0:
        raise refusal(experts, f"its SwiGLU's limit is {experts.limit}")
    return float(experts.limit or 0)


def _check_fp8(experts: Any) -> None:
    if experts.activation_scheme != "dynamic":
        raise refusal(experts, "its tokens have static scales")
    if tuple(experts.block_size or ()) != (128, 128):
        raise refusal(experts, "its scales are not for 128x128 blocks")


def function_of(experts: Any) -> tuple[Activation, Gating, float]:
    """The activation, the gating and the limit."""
    for name, (served, meaning) in _SERVED.items():
        # An older release lacks some.
        if getattr(experts, name, served) != served:
            raise refusal(experts, meaning)

    gate, own = type(experts)._apply_gate, _NONE
    function: tuple[Activation, Gating, float] = "silu", "stacked", 0.0
    if gate is GptOssExperts._apply_gate:
        function = "gpt_oss", "interleaved", gpt_oss_limit(experts, experts.alpha)
        own = _OF_GPT_OSS
    elif gate is _FP8_GATE:
        _check_fp8(experts)
        function, own = ("silu", "stacked", _limit_of(experts)), _OF_FP8
        if experts.swiglu_alpha is not None:
            function = "gpt_oss", "stacked", gpt_oss_limit(experts, experts.swiglu_alpha)
    elif gate is not stock._default_apply_gate:
        raise refusal(experts, "its gating is not SwiGLU")
    elif not getattr(experts, "is_concatenated", True):
        raise refusal(experts, "its weights are interleaved")

    if function[0] == "silu" and not _is_silu(getattr(experts, "act_fn", None)):
        raise refusal(experts, "its activation is not SiLU")
    if unknown := _unknown_settings(experts, own):
        raise refusal(experts, f"it has settings that cubinet does not know ({', '.join(unknown)})")
    return function
