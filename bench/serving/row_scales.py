"""What each way of scaling FP8 rows loses on a real model's activations, worked out on a CPU.

Each MLP of the model stands in for an expert. Only its rows are rounded, and not its weights.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, silu
from transformers import AutoModelForCausalLM, AutoTokenizer

LARGEST, BLOCK, TOKENS = 448, 128, 256
Rounding = Callable[[Tensor], Tensor]
# How a scale is rounded, and whether a token has one for each block or one in all.
SCHEMES: dict[str, tuple[Rounding, bool]] = {
    "FP32 for each block, as in vLLM's Triton kernels": (Tensor.float, True),
    "BF16, and one for each token, as in cubinet's expert kernel": (Tensor.bfloat16, False),
    "Powers of two, as in UE8M0": (lambda scales: scales.log2().ceil().exp2(), True),
}


def through_fp8(rows: Tensor, rounding: Rounding, by_block: bool) -> Tensor:
    columns = rows.shape[1]
    width = BLOCK if by_block else columns
    blocks = pad(rows, (0, -columns % width)).unflatten(1, (-1, width))
    scales = rounding(blocks.abs().amax(2, keepdim=True).clamp(min=1e-10) / LARGEST).float()
    values = (blocks / scales).clamp(-LARGEST, LARGEST).to(torch.float8_e4m3fn)
    return (values.float() * scales).flatten(1)[:, :columns]


def error_of(mlp: Any, x: Tensor, rounding: Rounding, by_block: bool) -> float:
    exact, x = mlp(x), through_fp8(x, rounding, by_block)
    result = mlp.down_proj(through_fp8(silu(mlp.gate_proj(x)) * mlp.up_proj(x), rounding, True))
    return float(((result - exact).norm(dim=1) / exact.norm(dim=1)).mean())


def inputs_of_mlps(name: str, text: str) -> dict[Any, Tensor]:
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    inputs: dict[Any, Tensor] = {}
    hooks = [
        layer.mlp.register_forward_pre_hook(lambda mlp, given: inputs.update({mlp: given[0][0]}))
        for layer in model.model.layers
    ]
    model(tokenizer(text, return_tensors="pt").input_ids[:, :TOKENS])
    for hook in hooks:
        hook.remove()
    return inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help=f"its first {TOKENS} tokens are the prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="as Llama")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    inputs = inputs_of_mlps(options.model, options.text.read_text())
    first: list[float] = []
    for name, scheme in SCHEMES.items():
        errors = [error_of(mlp, x, *scheme) for mlp, x in inputs.items()]
        first = first or errors
        ratios = [error / least for error, least in zip(errors, first, strict=True)]
        print(
            f"{name}: {fmean(errors):.1%}; ratio {fmean(ratios):.2f}, at most {max(ratios):.2f}, "
            f"and over 1.1 in {sum(ratio > 1.1 for ratio in ratios)} of {len(ratios)} layers"
        )


if __name__ == "__main__":
    main()
