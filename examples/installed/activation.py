"""A Triton kernel of vLLM's. It is compiled on first use, unless an archive is named."""

import sys
from pathlib import Path

import cubinet
import torch
from comparing import compare
from vllm.model_executor.layers.activation import swiglustep_and_mul_triton

kernels = cubinet.KernelSet(
    *sys.argv[1:],
    manifest=Path(__file__).with_suffix(".json"),
    build_options=["--python", sys.executable],
)
kernel = kernels.find("swiglu", {"width": 4096})
tiles = kernel.constant("tiles")


def swiglu(out: torch.Tensor, x: torch.Tensor) -> None:
    kernel.launch((x.shape[0], tiles), None, out, out.stride(0), x, x.stride(0))


x = 4 * torch.randn(64, 2 * 4096, dtype=torch.bfloat16, device="cuda")
out = x.new_empty(64, 4096)
compare(out, lambda: swiglustep_and_mul_triton(out, x), lambda: swiglu(out, x))
