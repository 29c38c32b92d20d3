"""Operands for the PyTorch layer on a machine that may have no GPU."""

import torch

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
FP32, INT32 = torch.float32, torch.int32


def meta(*shape, dtype=BF16):
    return torch.empty(shape, dtype=dtype, device="meta")


def labelled(like, device="cuda:0"):
    """A tensor over host memory that says it is on a GPU, as the stand-in's memory does.

    PyTorch cannot compute on it, or even slice it, so it takes its layout from `like`.
    """
    size, device = like.untyped_storage().nbytes(), torch.device(device)
    memory = torch.empty(size, dtype=torch.uint8)
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), device, size)
    layout = {"size": like.shape, "stride": like.stride(), "storage_offset": like.storage_offset()}
    place = {"data_ptr": memory.data_ptr(), "nbytes": size, "device": device, "dtype": like.dtype}
    tensor = torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(layout | place, storage)
    tensor.memory = memory
    return tensor


def operands(name, m=24):
    """An operator's arguments, on the meta device."""
    ends, ids, weights = meta(2, dtype=INT32), meta(m, 2, dtype=INT32), meta(m, 2, dtype=FP32)
    a = meta(m, 256, dtype=FP8), meta(m, 2, dtype=FP32)
    return {
        "gemm": (meta(m, 64), meta(32, 64), meta(32)),
        "gemm_fp8": (*a, meta(64, 256, dtype=FP8), meta(1, 2, dtype=FP32)),
        "linear_fp8": (meta(m, 256), meta(64, 256, dtype=FP8), meta(1, 2, dtype=FP32)),
        "grouped_gemm": (meta(m, 64), meta(2, 32, 64), ends),
        "grouped_gemm_fp8": (*a, meta(2, 64, 256, dtype=FP8), meta(2, 1, 2, dtype=FP32), ends),
        "quantize_fp8": (meta(m, 512), True),
        "moe_route": (meta(m, 16), 2),
        "moe_gate": (meta(m, 64), meta(16, 64), 2),
        "moe_permute": (meta(m, 64), ids, 4),
        "moe_combine": (meta(2 * m, 64), ids, weights),
        "moe": (meta(m, 64), ids, weights, meta(4, 64, 64), meta(4, 64, 32)),
    }[name]


# The shape and type of each result, for those arguments.
RESULTS = {
    "gemm": [((24, 32), BF16)],
    "gemm_fp8": [((24, 64), BF16)],
    "linear_fp8": [((24, 64), BF16)],
    "grouped_gemm": [((24, 32), BF16)],
    "grouped_gemm_fp8": [((24, 64), BF16)],
    "quantize_fp8": [((24, 256), FP8), ((24, 2), FP32)],
    "moe_route": [((24, 2), INT32), ((24, 2), FP32)],
    "moe_gate": [((24, 2), INT32), ((24, 2), FP32)],
    "moe_permute": [((48, 64), BF16), ((4,), INT32), ((24, 2), INT32)],
    "moe_combine": [((24, 64), BF16)],
    "moe": [((24, 64), BF16)],
}
GEMMS = [name for name in RESULTS if "gemm" in name]


def converted(convert, arguments):
    return [convert(each) if isinstance(each, torch.Tensor) else each for each in arguments]


def on_cpu(like):
    return torch.zeros_like(like, device="cpu")
