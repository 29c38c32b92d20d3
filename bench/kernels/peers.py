"""The MoE back ends of vLLM 0.26, each as the layer that vLLM itself builds and calls."""

import copy
import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from experts import GROUP, Batch, Experts, Matrices
from humming.tune import get_heuristics_config  # type: ignore[import-not-found]
from torch import Tensor
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe import FusedMoE
from vllm.model_executor.layers.quantization import auto_gptq, fp8, mxfp4
from vllm.utils.humming import HummingMethod
from vllm.v1.worker.workspace import init_workspace_manager


@functools.cache
def _engine_config() -> Any:
    init_workspace_manager(torch.device("cuda"))
    return VllmConfig()


def _quantization(format: str) -> Any:
    if format == "bf16":
        return None
    if format == "fp8":
        return fp8.Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=[GROUP, GROUP])
    if format == "int4":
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
    for array, spellings in zip(matrices, names, strict=True):
        if array is None:
            continue
        (parameter,) = (parameters[key] for s in spellings if (key := prefix + s) in parameters)
        if getattr(parameter, "is_transposed", False):
            array = array.mT
        # Where vLLM pads, it starts from zeros.
        parameter.data[tuple(map(slice, array.shape))] = array


def _humming_table(rows: Sequence[int], layer: Any, sublayer_name: str, **options: Any) -> Any:
    """The entries of Humming's table of kernels that these counts of rows use.

    The whole table takes seconds to work out, and a minute to compile, for each layer.
    """
    table: list[Any] = []
    for count in sorted(set(rows)):
        # The table is filled in at these steps, and a count takes the next entry.
        steps = (2, 1), (4, 4), (1024, 8), (2048, 16), (4096, 32), (16384, 64), (math.inf, 128)
        step = next(step for most, step in steps if count <= most)
        entry = min(-(-count // step) * step, 65536 - 128)
        kernel = get_heuristics_config(layer.humming_metas[sublayer_name], entry, **options)
        table.append([table[-1][1] if table else 0, count, kernel])
    return table


def _sort_for_each_gemm(kernels: Any) -> None:
    """vLLM 0.26 pads the sorted ids for the first GEMM's tile alone, but Humming 0.1.20 may give
    the second another height. This sorts again where it does, as vLLM 0.35 would.
    """
    for_down = copy.copy(kernels)
    for_down.w13_tuning_config = kernels.w2_tuning_config
    tables = zip(kernels.w13_tuning_config, kernels.w2_tuning_config, strict=True)
    differing = {a[1] for a, b in tables if a[2]["block_shape"][0] != b[2]["block_shape"][0]}
    prepare = type(kernels).prepare_humming_moe_kwargs

    def prepare_both(**arguments: Any) -> tuple[Any, Any]:
        first, second = prepare(kernels, **arguments)
        if arguments["topk_ids"].numel() in differing:
            _, second = prepare(for_down, **arguments)
        return first, second

    kernels.prepare_humming_moe_kwargs = prepare_both


def vllm_layer(
    peer: str, experts: Experts, tokens: Sequence[int]
) -> Callable[[Batch], Callable[[], Tensor]]:
    """`peer` is a --moe-backend, or "humming_grouped" for Humming with sorted rows."""
    model, config = experts.model, _engine_config()
    backend, _, humming_gemm = peer.partition("_")
    config.kernel_config.moe_backend = backend
    config.scheduler_config.max_num_batched_tokens = max(tokens)
    variables = {"VLLM_HUMMING_MOE_GEMM_TYPE": humming_gemm or "indexed"}
    if "fp8" in experts.format:
        variables["VLLM_HUMMING_INPUT_QUANT_CONFIG"] = '{"dtype": "float8e4m3"}'
    table = functools.partial(_humming_table, [count * model.top_k for count in tokens])
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(HummingMethod, "get_default_tuning_configs", table),
        # The model is already one GPU's share, so there is no process group to ask.
        mock.patch.object(fp8, "get_tensor_model_parallel_world_size", lambda: 1),
        set_current_vllm_config(config),
        torch.device("cuda"),
    ):
        layer = FusedMoE(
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
    if peer == "humming":
        _sort_for_each_gemm(kernels)

    def bind(batch: Batch) -> Callable[[], Tensor]:
        # Padding is not timed, since vLLM's compiler can fuse it into the step before.
        padding = layer.hidden_size - model.hidden
        x = torch.nn.functional.pad(batch.x, (0, padding)) if padding else batch.x

        def call() -> Tensor:
            with set_forward_context(None, config):
                return layer.forward_modular(x, batch.weights, batch.ids)[:, : model.hidden]

        return call

    return bind
