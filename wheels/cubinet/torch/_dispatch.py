"""Calls the operators that C++ registers, and keeps autograd from taking them for differentiable.

For an operator with no derivative, PyTorch itself warns and drops the gradient. Refusing that
inside the dispatcher would take a Python kernel, which costs more than the rest of a call. So the
functions guard their results, and for direct calls the warning is made an error.
"""

import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.autograd.graph import increment_version
from torch.compiler import is_compiling

import cubinet._loader.operators  # noqa: F401 (it tells the operators where their kernels are)
from cubinet import _native
from cubinet._loader.errors import Error

_native.register_operators()
operators = torch.ops.cubinet
warnings.filterwarnings("error", r"cubinet::\S+ an autograd kernel was not registered")


def _copy(result: Tensor) -> Tensor:
    return result.clone()


def _refuse_backward(*_: object) -> NoReturn:
    raise RuntimeError(
        "cubinet's operators have no autograd formula. Call and compile them under "
        "torch.no_grad(), or detach their results."
    )


# A copy whose `backward` raises. As an operator, it stays in any trace or compiled graph.
_no_gradient = torch.library.custom_op("cubinet::_no_gradient", _copy, mutates_args=())
_no_gradient.register_fake(lambda result: torch.empty_like(result))
_no_gradient.register_autograd(_refuse_backward)


def _guarded(result: Any) -> Any:
    if isinstance(result, Tensor) and result.requires_grad:
        return operators._no_gradient.default(result)
    return result


def _refuse_tangents(arguments: tuple[object, ...]) -> None:
    for value in arguments:
        if isinstance(value, Tensor) and unpack_dual(value).tangent is not None:
            raise NotImplementedError(
                "cubinet's operators have no gradients, in forward mode either. "
                "Detach their inputs, or use PyTorch's own operators."
            )


def _restored(error: RuntimeError) -> Exception:
    """A C++ operator can raise only ValueError and RuntimeError, so the text tells the rest."""
    text = str(error)
    if text.startswith("cubinet: "):
        return Error(text.removeprefix("cubinet: "))
    if text.startswith("CUDA out of memory."):
        out_of_memory: Exception = torch.OutOfMemoryError(text)
        return out_of_memory
    return TypeError(text) if "Expected a value of type" in text else error


def call(operator: Callable[..., Any], *arguments: Any) -> Any:
    if is_compiling():
        results = operator(*arguments)
    else:
        first = arguments[0]
        # Outside forward mode, a tensor is its own primal.
        if isinstance(first, Tensor) and unpack_dual(first)[0] is not first:
            _refuse_tangents(arguments)
        try:
            results = operator(*arguments)
        except RuntimeError as error:
            raise _restored(error) from None
    if not torch.is_grad_enabled():
        return results
    if isinstance(results, tuple):
        return tuple(_guarded(result) for result in results)
    return _guarded(results)


def call_into(out: Tensor, operator: Callable[..., None], *arguments: Any) -> Tensor:
    """`out` is one of the arguments too. To autograd, the call is a write in place."""
    is_tensor = isinstance(out, Tensor)  # and not a tracer's proxy
    if is_tensor and out.requires_grad and torch.is_grad_enabled():
        # It would keep the history of values that it no longer holds.
        raise RuntimeError(
            "out requires a gradient, and cubinet's operators have none. "
            "Give another tensor, or call under torch.no_grad()."
        )
    call(operator, *arguments)
    if is_tensor and not is_compiling():
        increment_version((out,))
    return out
