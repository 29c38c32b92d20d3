"""The process's one engine, on PyTorch's current stream, and its names for PyTorch's types."""

import torch

from cubinet import _ops_abi as abi
from cubinet._engine import Engine

TYPES = {
    torch.bfloat16: abi.BF16,
    torch.float16: abi.FP16,
    torch.float8_e4m3fn: abi.FP8,
    torch.float32: abi.FP32,
    torch.int32: abi.INT32,
    torch.int64: abi.INT64,
}

# torch.cuda.current_stream() builds an object, which takes microseconds.
engine = Engine(lambda device: torch._C._cuda_getCurrentRawStream(device))
