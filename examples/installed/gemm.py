"""DeepGEMM's BF16 GEMM on Hopper. It is compiled on first use, unless an archive is named."""

import sys
from pathlib import Path

import cubinet
import deep_gemm
import torch
from comparing import compare

kernels = cubinet.KernelSet(
    *sys.argv[1:],
    manifest=Path(__file__).with_suffix(".json"),
    build_options=["--external-include-dir", Path(deep_gemm.__file__).parent / "include"],
)
sms = torch.cuda.get_device_properties(0).multi_processor_count
kernel = kernels.find("gemm", {"columns": 128, "stages": 5, "sms": sms})


def gemm(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor) -> None:
    (m, n), k = d.shape, a.shape[1]
    maps = [kernel.tensor_map(operand, (128, 64), swizzle=128) for operand in (a, b, d)]
    kernel.launch(sms, None, None, m, n, k, *maps)


a = torch.randn(1000, 512, dtype=torch.bfloat16, device="cuda")
b = torch.randn(2048, 512, dtype=torch.bfloat16, device="cuda")
d = a.new_empty(1000, 2048)
compare(d, lambda: deep_gemm.bf16_gemm_nt(a, b, d), lambda: gemm(a, b, d))
