"""Registers operators with torch.library, and skips its dispatcher where that changes nothing."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._C import _any_requires_grad, _len_torch_dispatch_stack, is_grad_enabled
from torch.compiler import is_dynamo_compiling

_P = ParamSpec("_P")
_R = TypeVar("_R")


def is_direct(first: Tensor, *others: object) -> bool:
    """Whether no compiler, tracer, tensor subclass or autograd needs to see the call."""
    return not (
        is_dynamo_compiling()
        or type(first) is not Tensor
        or first.is_meta
        or _len_torch_dispatch_stack()
        or (is_grad_enabled() and _any_requires_grad(first, *others))
    )


def register(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """`run` and `fake` get the schema's arguments by name."""
    arguments = torch._C.parse_schema(name + schema).arguments
    names = [argument.name for argument in arguments]
    written = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]

    def by_name(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *given, **named: function(**dict(zip(names, given, strict=False)), **named)

    made = torch.library.custom_op(
        f"cubinet::{name}", by_name(run), mutates_args=written, schema=schema
    )
    made.register_fake(by_name(fake))
    return getattr(torch.ops.cubinet, name).default


def operator(fake: Callable[..., Any]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Registers a function under its own name and signature. `fake` allocates its results."""

    def decorate(run: Callable[_P, _R]) -> Callable[_P, _R]:
        schema = torch.library.infer_schema(run, mutates_args=())
        registered = register(run.__name__, schema, run, fake)

        @functools.wraps(run)
        def dispatch(*given: Any, **named: Any) -> Any:
            direct = is_direct(*given, *named.values())
            return (run if direct else registered)(*given, **named)

        return dispatch

    return decorate
