"""Runs a layer of FP8 experts on tokens that another GPU has already quantised.

`moe` would round such tokens a second time. The steps and the grouped GEMMs take them as they are.
"""

from typing import Any

import torch
from torch import Tensor

from cubinet._integrations.serving.problem import MATRICES, Function, Problem
from cubinet.torch import grouped_gemm_fp8, moe_combine, moe_permute, quantize_fp8


def takes_quantized_tokens(problem: Problem) -> bool:
    in_blocks = problem.weights.format == "FP8" and problem.weights.group_size == 128
    is_plain = problem.function == Function("silu") and not problem.bias
    return in_blocks and is_plain and problem.hidden % 128 == 0


def run_quantized(
    layer: Any,
    problem: Problem,
    x: Tensor,
    x_scale: Tensor,
    ids: Tensor,
    weights: Tensor,
    expert_map: Tensor | None,
) -> Tensor:
    """`x` is E4M3, and `x_scale` has an FP32 scale for each 128 of its columns."""
    gate_up, down = (getattr(layer, f"{matrix}weight") for matrix in MATRICES)
    gate_up_scale, down_scale = (
        getattr(layer, f"{matrix}{problem.weights.scales}") for matrix in MATRICES
    )
    if expert_map is not None:
        ids = torch.where(ids < 0, -1, expert_map[ids])
    ids = ids.contiguous()
    # The permutation copies bits, in rows of a multiple of 16 bytes.
    blocks = x_scale.shape[1]
    padded = torch.nn.functional.pad(x_scale, (0, -blocks % 4)).contiguous()
    rows, offsets, positions = moe_permute(x.view(torch.bfloat16), ids, problem.experts)
    scales, _, _ = moe_permute(padded.view(torch.bfloat16), ids, problem.experts)
    rows, scales = rows.view(x.dtype), scales.view(torch.float32)[:, :blocks]

    gates_and_ups = grouped_gemm_fp8(rows, scales, gate_up, gate_up_scale, offsets)
    rows, scales = quantize_fp8(gates_and_ups, swiglu=True)
    results = grouped_gemm_fp8(rows, scales, down, down_scale, offsets)
    return moe_combine(results, positions, weights.contiguous())
