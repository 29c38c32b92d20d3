"""cubinet as the experts of vLLM's modular kernel, whose other half moves tokens between GPUs."""

from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.fused_moe import modular_kernel
from vllm.model_executor.layers.fused_moe.all2all_utils import maybe_make_prepare_finalize
from vllm.model_executor.layers.fused_moe.config import FusedMoEQuantConfig
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import TopKWeightAndReduceNoOP


def _plug_in_decides(*_: object) -> bool:
    """vLLM asks these only of the classes that it chooses from itself."""
    return False


class CubinetExperts(modular_kernel.FusedMoEExpertsModular):  # type: ignore[misc]
    _supports_activation = _supports_current_device = staticmethod(_plug_in_decides)
    _supports_no_act_and_mul = _supports_parallel_config = staticmethod(_plug_in_decides)
    _supports_quant_scheme = staticmethod(_plug_in_decides)

    def __init__(self, moe_config: Any, layer: Any, in_fp8: bool) -> None:
        """With `in_fp8`, the sender quantises the tokens."""
        tokens = {"quant_dtype": torch.float8_e4m3fn, "block_shape": [128, 128]} if in_fp8 else {}
        super().__init__(moe_config, FusedMoEQuantConfig.make(**tokens))
        self._layer, self._in_fp8 = layer, in_fp8

    @staticmethod
    def activation_format() -> Any:
        return modular_kernel.FusedMoEActivationFormat.Standard

    @property
    def expects_unquantized_inputs(self) -> bool:
        return not self._in_fp8

    def moe_problem_size(self, a1: Tensor, w1: Tensor, w2: Tensor, topk_ids: Tensor) -> Any:
        """Packed matrices have no shape from which vLLM could tell."""
        moe = self.moe_config
        n = moe.intermediate_size_per_partition * (2 if moe.is_act_and_mul else 1)
        return len(w1), len(a1), n, a1.shape[1], topk_ids.shape[1]

    def workspace_shapes(self, M: int, N: int, K: int, *_: object, **__: object) -> Any:
        return (0,), (0,), (M, K)

    def finalize_weight_and_reduce_impl(self) -> Any:
        return TopKWeightAndReduceNoOP()

    def apply(
        self,
        *,
        output: Tensor,
        hidden_states: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        expert_map: Tensor | None,
        a1q_scale: Tensor | None,
        apply_router_weight_on_input: bool,
        **_: object,
    ) -> None:
        if apply_router_weight_on_input:  # the sender has done so
            topk_weights = torch.ones_like(topk_weights)
        if a1q_scale is not None and expert_map is not None:
            # With a map, the layer would run on kernels that round the tokens again.
            is_mapped = (topk_ids >= 0) & (topk_ids < len(expert_map))
            topk_ids = torch.where(is_mapped, expert_map[topk_ids * is_mapped], -1)
            expert_map = None
        layer, choices = self._layer, (topk_ids, topk_weights, expert_map)
        layer.quant_method.cubinet.run(layer, hidden_states, *choices, output, a1q_scale)


def make_kernel(moe_config: Any, layer: Any, in_fp8: bool) -> Any:
    experts = CubinetExperts(moe_config, layer, in_fp8)
    exchange = maybe_make_prepare_finalize(
        moe_config, experts.quant_config, allow_new_interface=True
    )
    return modular_kernel.FusedMoEKernel(exchange, experts)
