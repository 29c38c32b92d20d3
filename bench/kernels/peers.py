"""The MoE back ends of vLLM 0.36, each as the layer that vLLM itself builds and calls."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from experts import BLOCKS, GROUP, Batch, Experts, Matrices, has_fp8_rows
from humming.tune import get_heuristics_config  # type: ignore[import-not-found]
from torch import Tensor
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe import FusedMoEFactory
from vllm.model_executor.layers.quantization import auto_gptq, fp8, modelopt, mxfp4
from vllm.utils import humming
from vllm.v1.worker.workspace import init_workspace_manager


@functools.cache
def _engine_config() -> Any:
    init_workspace_manager(torch.device("cuda"))
    return VllmConfig()


def _quantization(format: str) -> Any:
    if format == "bf16":
        return None
    if format == "fp8_tensor":
        return fp8.Fp8Config(is_checkpoint_fp8_serialized=True, activation_scheme="static")
    if format in BLOCKS:
        block = [BLOCKS[format]] * 2
        return fp8.Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=block)
    if format.startswith("nvfp4"):
        return modelopt.ModelOptNvFp4Config.from_config({"quant_algo": "NVFP4", "group_size": 16})
    if format.startswith("mxfp8"):
        return modelopt.ModelOptMxFp8Config.from_config({"quant_algo": "MXFP8"})
    if format.startswith("int4"):
        # With compressed-tensors' checkpoints, vLLM runs the same Marlin but refuses Humming.
        return auto_gptq.AutoGPTQConfig.from_config(
            {"bits": 4, "group_size": GROUP, "desc_act": False, "sym": True}
        )
    # By default this gives gpt-oss's method, which runs the same kernels but clamps every model.
    config = mxfp4.Mxfp4Config()
    config.get_quant_method = lambda layer, _: mxfp4.Mxfp4MoEMethod(layer.moe_config)
    return config


def _load(layer: Any, prefix: str, matrices: Matrices) -> None:
    parameters = dict(layer.named_parameters())
    names = ("weight", "qweight"), ("weight_scale", "weight_scale_inv", "scales"), ("bias",)
    for array, spellings in zip(matrices, (*names, ("weight_scale_2",)), strict=True):
        if array is None:
            continue
        keys = [key for spelling in spellings if (key := prefix + spelling) in parameters]
        if not keys:
            raise NotImplementedError(f"vLLM's layer has no {spellings[0]} in this format")
        (parameter,) = (parameters[key] for key in keys)
        if getattr(parameter, "is_transposed", False):
            array = array.mT
        if array.dim() < parameter.dim():  # gates and ups have one each
            array = array[:, None].expand(parameter.shape)
        # Where vLLM pads, it starts from zeros.
        parameter.data[tuple(map(slice, array.shape))] = array


def _humming_table(rows: Sequence[int], layer_config: Any, **options: Any) -> Any:
    """The entries of Humming's table of kernels that these counts of rows use.

    The whole table takes seconds to work out, and a minute to compile, for each layer.
    """
    table: list[Any] = []
    for count in sorted(set(rows)):
        # The table is filled in at these steps, and a count takes the next entry.
        steps = (2, 1), (4, 4), (1024, 8), (2048, 16), (4096, 32), (16384, 64), (math.inf, 128)
        step = next(step for most, step in steps if count <= most)
        entry = min(-(-count // step) * step, 65536 - 128)
        kernel = get_heuristics_config(layer_config, entry, **options)
        table.append([table[-1][1] if table else 0, count, kernel])
    return table


def vllm_layer(
    peer: str, experts: Experts, tokens: Sequence[int]
) -> Callable[[Batch], Callable[[], Tensor]]:
    """`peer` is a --moe-backend, or "humming_grouped" for Humming with sorted rows."""
    model, config = experts.model, _engine_config()
    backend, _, humming_gemm = peer.partition("_")
    config.kernel_config.moe_backend = backend
    config.scheduler_config.max_num_batched_tokens = max(tokens)
    variables = {"VLLM_HUMMING_MOE_GEMM_TYPE": humming_gemm or "indexed"}
    if has_fp8_rows(experts.format):
        variables["VLLM_HUMMING_INPUT_QUANT_CONFIG"] = '{"dtype": "float8e4m3"}'
    table = functools.partial(_humming_table, [count * model.top_k for count in tokens])
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(humming, "get_heuristics_config", table),
        # The model is already one GPU's share, so there is no process group to ask.
        mock.patch.object(parallel_state, "_TP", SimpleNamespace(world_size=1, rank_in_group=0)),
        set_current_vllm_config(config),
        torch.device("cuda"),
    ):
        layer = FusedMoEFactory(
            model.experts,
            model.top_k,
            model.hidden,
            model.intermediate,
            params_dtype=torch.bfloat16,
            quant_config=_quantization(experts.format),
            tp_size=1,
            dp_size=1,
            pcp_size=1,
            prefix="experts",
            activation="swigluoai" if model.gpt_oss else "silu",
            has_bias=model.gpt_oss,
        ).routed_experts
        config.compilation_config.static_forward_context.clear()  # or it keeps the layer alive
        _load(layer, "w13_", experts.gate_up)
        _load(layer, "w2_", experts.down)
        layer.quant_method.process_weights_after_loading(layer)
    kernels = layer.quant_method.moe_kernel.fused_experts
    if backend not in type(kernels).__name__.lower():
        raise RuntimeError(f"vLLM chose {type(kernels).__name__}")
    for each in getattr(kernels, "humming_configs", {}).values():
        if (each.a_dtype.num_bits == 8) != has_fp8_rows(experts.format):
            raise RuntimeError(f"Humming chose rows of {each.a_dtype}")

    def bind(batch: Batch) -> Callable[[], Tensor]:
        # Padding is not timed, since vLLM's compiler can fuse it into the step before.
        padding = layer.hidden_size - model.hidden
        x = torch.nn.functional.pad(batch.x, (0, padding)) if padding else batch.x

        def call() -> Tensor:
            with set_forward_context(None, config):
                return layer.forward_modular(x, batch.weights, batch.ids)[:, : model.hidden]

        return call

    return bind
