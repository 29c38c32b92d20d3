"""The dense FP8 layers that `linear_fp8` runs."""

from collections.abc import Sequence
from typing import Any

import torch

from cubinet._integrations.serving.decisions import decline_if


def kind_of(module: Any) -> str | None:
    is_linear = any(base.__name__ == "LinearBase" for base in type(module).__mro__)
    is_fp8 = getattr(module._parameters.get("weight"), "dtype", None) == torch.float8_e4m3fn
    return "FP8 linear" if is_linear and is_fp8 else None


def check_blocks(block: Sequence[int] | None) -> None:
    decline_if(tuple(block or ()) != (128, 128), "the scales are not for 128x128 blocks")


def check_linear(shape: Sequence[int], dtype: torch.dtype) -> None:
    n, k = shape
    decline_if(dtype != torch.bfloat16, f"FP8 layers do not take {dtype} tokens")
    decline_if(n % 8 or k % 128, f"{n} x {k} is no multiple of 8 x 128")
