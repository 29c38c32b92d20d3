"""Calls the operators that C++ registers, and keeps autograd from taking them for differentiable.

For an operator with no derivative, PyTorch itself warns and drops the gradient. An autograd kernel
in Python would cost more than the rest of a call. So the C++ kernels guard their own results, and
Python kernels guard only the calls that reach those as plain tensors or not at all: the calls of
tracers, of torch.func and on the meta device.
"""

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
_library = torch.library.Library("cubinet", "FRAGMENT")
_NAMES = ["gemm", "gemm_fp8", "grouped_gemm", "grouped_gemm_fp8", "linear_fp8", "quantize_fp8"]
_NAMES += ["moe", "moe_route", "moe_gate", "moe_permute", "moe_combine"]
# The dispatch keys of those calls. Each is handled before or in place of autograd.
_GUARDED_KEYS = "PythonTLSSnapshot", "FuncTorchDynamicLayerFrontMode", "AutogradMeta"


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


def _mark(result: Tensor) -> None:
    if result.grad_fn is not None:
        result.grad_fn.register_prehook(_refuse_backward)


_library.define("_refuse_backward(Tensor result) -> ()")
_library.impl("_refuse_backward", _mark, "CompositeImplicitAutograd")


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


def _guarding(kernel: Any) -> Callable[..., Any]:
    def guard(keys: object, *arguments: Any) -> Any:
        _refuse_tangents(arguments)
        results = kernel.call_boxed(keys, *arguments)
        for result in results if isinstance(results, tuple) else [results]:
            _mark(result)
        return results

    return guard


for _name in _NAMES:
    for _key in _GUARDED_KEYS:
        _kernel = torch.library.get_kernel(f"cubinet::{_name}", _key)
        _library.impl(_name, _guarding(_kernel), _key, with_keyset=True)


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
