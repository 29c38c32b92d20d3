"""Registers operators with torch.library, and skips its dispatcher where that changes nothing."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._C import (
    DispatchKey,
    _any_requires_grad,
    _are_functorch_transforms_active,
    _increment_version,
    _is_tracing,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
    is_grad_enabled,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

_P = ParamSpec("_P")
_R = TypeVar("_R")

_CUDA = torch._C.DispatchKeySet(DispatchKey.CUDA)
_shortcuts = torch.library.Library("cubinet", "IMPL")
# Not None below torch.compile, where Dynamo would try to compile a kernel's own Python.
_watching_frames = torch._C._dynamo.eval_frame.get_eval_frame_callback


def _refuse_tangents(*values: object) -> None:
    """PyTorch would take the tangent of a custom operator's result for zero."""
    for value in values:
        if isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None:
            raise NotImplementedError(
                "cubinet's operators have no gradients, in forward mode either. "
                "Detach their inputs, or use PyTorch's own operators."
            )


def _is_tracing_before_dispatch() -> bool:
    return bool(torch._C._dispatch_tls_is_dispatch_key_included(DispatchKey.PreDispatch))


def is_direct(out: Tensor | None, first: Tensor, *others: object) -> bool:
    """Whether no compiler, tracer, transform, tensor subclass or autograd needs to see the call.

    If so, autograd is told that `out` is overwritten, as the dispatcher would have told it.
    """
    compiling = is_dynamo_compiling()
    if not compiling and forward_ad._current_level >= 0:
        _refuse_tangents(out, first, *others)
    if (
        compiling
        or type(first) is not Tensor
        or first.is_meta
        or _len_torch_dispatch_stack()
        or _is_tracing()  # torch.jit.trace
        or _are_functorch_transforms_active()
        or (_len_torch_function_stack() and _is_tracing_before_dispatch())  # the cheap test first
        or (is_grad_enabled() and _any_requires_grad(out, first, *others))
    ):
        if out is not None and out.requires_grad and torch.is_grad_enabled():
            # It would keep the history of values that it no longer holds.
            raise RuntimeError(
                "out requires a gradient, and cubinet's operators have none. "
                "Give another tensor, or call under torch.no_grad()."
            )
        return False
    if out is not None:
        _increment_version((out,))
    return True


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
    registered = getattr(torch.ops.cubinet, name).default
    if hasattr(torch.library, "get_kernel"):  # from PyTorch 2.9
        _shorten(registered, _by_position(run, arguments))
    return registered


def _by_position(run: Callable[..., Any], arguments: Sequence[Any]) -> Callable[..., Any]:
    """Written out for each schema, since building a dictionary for each call takes 0.7 us."""
    parameters = ", ".join(
        f"{each.name}={each.default_value!r}" if each.has_default_value() else each.name
        for each in arguments
    )
    passed = ", ".join(f"{each.name}={each.name}" for each in arguments)
    function: Callable[..., Any] = eval(f"lambda {parameters}: run({passed})", {"run": run})
    return function


def _shorten(registered: Any, run: Callable[..., Any]) -> None:
    """Lets a call on plain CUDA tensors enter Python once. Compiled code makes such calls.

    `custom_op` enters it for autograd and again for the device, through several wrappers each time.
    Its kernels still get every call in which autograd or Dynamo has something to do.
    """
    on_device = torch.library.get_kernel(registered, "CUDA")
    in_autograd = torch.library.get_kernel(registered, "AutogradCUDA")
    ends_on_device: dict[int, bool] = {}

    def device_kernel(*given: Any) -> Any:
        if _watching_frames():
            return on_device.call_boxed(_CUDA, *given)
        return run(*given)

    def autograd_kernel(keys: Any, *given: Any) -> Any:
        plain = ends_on_device.get(bits := keys.raw_repr())
        if plain is None:
            following = (keys & torch._C._after_autograd_keyset).highestPriorityTypeId()
            plain = ends_on_device[bits] = following == DispatchKey.CUDA
        if not plain or _watching_frames() or (is_grad_enabled() and _any_requires_grad(*given)):
            return in_autograd.call_boxed(keys, *given)
        return run(*given)

    _shortcuts.impl(registered, device_kernel, "CUDA")
    _shortcuts.impl(registered, autograd_kernel, "AutogradCUDA", with_keyset=True)


def operator(fake: Callable[..., Any]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Registers a function under its own name and signature. `fake` allocates its results."""

    def decorate(run: Callable[_P, _R]) -> Callable[_P, _R]:
        schema = torch.library.infer_schema(run, mutates_args=())
        registered = register(run.__name__, schema, run, fake)

        @functools.wraps(run)
        def dispatch(*given: Any, **named: Any) -> Any:
            direct = is_direct(None, *given, *named.values())
            return (run if direct else registered)(*given, **named)

        return dispatch

    return decorate
