"""FlashInfer's RMSNorm. It is compiled on first use, unless an archive is named."""

import os
import sys
from pathlib import Path

os.environ["FLASHINFER_USE_CUDA_NORM"] = "1"  # Its default is another kernel, in CuTe DSL.

import cubinet
import flashinfer
import torch
from comparing import compare

kernels = cubinet.KernelSet(
    *sys.argv[1:],
    manifest=Path(__file__).with_suffix(".json"),
    build_options=["--external-include-dir", Path(flashinfer.__file__).parent / "data/include"],
)
kernel = kernels.find("rms_norm", {"type": "nv_bfloat16"})


def rms_norm(x: torch.Tensor, weight: torch.Tensor, out: torch.Tensor) -> None:
    """The width must be a multiple of 8, which is what each thread takes at a time."""
    rows, width = x.shape
    warps = min(-(-width // 256), 32)
    arguments = x, weight, out, width, width, width, 0, 1e-6
    kernel.launch(rows, (32, warps), *arguments, shared_memory=4 * warps, dependent=True)


x = torch.randn(64, 4096, dtype=torch.bfloat16, device="cuda")
weight, out = torch.randn_like(x[0]), torch.empty_like(x)
compare(out, lambda: flashinfer.rmsnorm(x, weight, 1e-6, out), lambda: rms_norm(x, weight, out))
