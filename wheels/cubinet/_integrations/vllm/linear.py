"""Dense FP8 layers with 128x128 blocks, as one of vLLM's linear kernels."""

import functools
from typing import Any

import torch
from torch import Tensor

from cubinet._integrations.serving import probes
from cubinet._integrations.serving.comparison import Plan, duplicate, samples
from cubinet._integrations.serving.decisions import decline_if
from cubinet._integrations.serving.linear import check_blocks, check_linear
from cubinet._integrations.serving.linear import kind_of as kind_of
from cubinet._integrations.vllm import packages
from cubinet._integrations.vllm.context import forward_context
from cubinet.torch import gemm_fp8, linear_fp8

_SETTINGS = "weight_quant_key", "activation_quant_key", "weight_shape", "input_dtype", "out_dtype"


@functools.cache
def _kernel_class(base: Any) -> Any:
    from vllm.model_executor.utils import replace_parameter

    class CubinetFp8BlockKernel(base):  # type: ignore[misc]
        # The GEMM quantises the tokens. That is faster than vLLM's kernel, even where vLLM would
        # fuse it into the norm before.
        apply_input_quant = False

        def __init__(self, stock: Any) -> None:
            super().__init__(stock.config)
            # The layer before may hand over tokens that it has quantised for the stock kernel.
            self._input_key = getattr(stock, "input_quant_key", lambda: None)()

        @classmethod
        def is_supported(cls, compute_capability: int | None = None) -> tuple[bool, None]:
            return True, None

        def input_quant_key(self) -> Any:
            return self._input_key

        def process_weights_after_loading(self, layer: torch.nn.Module) -> None:
            super().process_weights_after_loading(layer)
            for name in "weight_scale", "weight_scale_inv":
                scale = getattr(layer, name, None)
                if scale is not None and scale.dtype != torch.float32:
                    replace_parameter(layer, name, scale.float())

        def apply_block_scaled_mm(self, A: Tensor, B: Tensor, As: Tensor, Bs: Tensor) -> Tensor:
            return linear_fp8(A, B, Bs) if A.dtype == torch.bfloat16 else gemm_fp8(A, As, B, Bs)

    # torch.compile pickles a class by its name.
    CubinetFp8BlockKernel.__qualname__ = CubinetFp8BlockKernel.__name__
    globals()[CubinetFp8BlockKernel.__name__] = CubinetFp8BlockKernel
    return CubinetFp8BlockKernel


def _owner_of_kernel(layer: Any) -> Any:
    """compressed-tensors keeps it in the layer's scheme."""
    return getattr(layer, "scheme", None) or getattr(layer, "quant_method", None)


def plan(layer: Any, model: Any) -> Plan:
    packages.check(model, "linear")
    owner = _owner_of_kernel(layer)
    name = type(owner).__name__
    decline_if(name == "DequantLinearMethod", "vLLM dequantises the weights")
    decline_if(name not in ("Fp8LinearMethod", "CompressedTensorsW8A8Fp8"), f"{name} is unknown")
    check_blocks(getattr(layer, "weight_block_size", None))
    decline_if((backend := _backend()) != "auto", f"the linear backend is set to {backend}")
    decline_if(getattr(layer, "is_bmm", False), "attention multiplies by the weights itself")

    stock = owner.fp8_linear
    bases: list[Any] = [
        base for base in type(stock).__mro__ if "apply_block_scaled_mm" in vars(base)
    ]
    decline_if(not bases, f"vLLM chose {type(stock).__name__}, which quantises tokens differently")
    probes.check_arguments(bases[-1].apply_block_scaled_mm, ("self", "A", "B", "As", "Bs"))
    can_defer = hasattr(bases[-1], "apply_input_quant")
    decline_if(not can_defer, "tokens are quantised in an unknown way")
    probes.check_fields(stock.config, _SETTINGS)
    tokens = stock.config.activation_quant_key.scale
    decline_if(
        tokens.static or tuple(tokens.group_shape) != (1, 128), "tokens' scales are not 1x128"
    )
    check_linear(layer.weight.shape, stock.config.out_dtype)
    kernel = _kernel_class(bases[-1])(stock)

    def take(taken: Any) -> None:
        holder = _owner_of_kernel(taken)
        holder.fp8_linear = kernel
        # vLLM's table of back ends names this class when the kernel is from another package.
        holder.experts_cls = type(kernel)

    n, k = layer.weight.shape
    return Plan(
        name=f"an FP8 linear layer of {n} x {k}",
        key=f"{name} {n} {k}",
        take=take,
        copy=lambda: duplicate(layer, layer.quant_method, owner, stock),
        results=functools.partial(_results, k),
    )


def _backend() -> str:
    from vllm.config import get_current_vllm_config

    kernels = get_current_vllm_config().kernel_config
    by_format = getattr(kernels, "linear_backend_per_quant", None) or {}
    return str(by_format.get("fp8_block_w8a8") or kernels.linear_backend)


def _results(k: int, layer: Any) -> list[Tensor]:
    method, device = layer.quant_method, layer.weight.device
    method.process_weights_after_loading(layer)
    with forward_context():
        return [method.apply(layer, x) for x in samples(k, torch.bfloat16, device)]
