"""Random operands, and the comparison with a reference."""

import torch

FP8 = torch.float8_e4m3fn


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def ints(values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def scaled(*shape, rows_per_scale=1):
    """FP8 values with their scales, and what they stand for."""
    *groups, rows, columns = shape
    values = normal(*shape, dtype=FP8)
    scale = torch.rand(*groups, -(-rows // rows_per_scale), -(-columns // 128), device="cuda") + 0.5
    return (values, scale), dequantized(values, scale, rows_per_scale)


def dequantized(values, scale, rows_per_scale=1):
    spread = scale.repeat_interleave(rows_per_scale, -2).repeat_interleave(128, -1)
    return values.float() * spread[..., : values.shape[-2], : values.shape[-1]]


def swiglu(both):
    gates, ups = both.chunk(2, -1)
    return torch.nn.functional.silu(gates) * ups


def assert_near(result, reference, tolerance=0.01):
    """Each row's error is small beside that row's length."""
    assert result.shape == reference.shape
    error = (result.float() - reference.float()).norm(dim=-1) / reference.float().norm(dim=-1)
    assert error.max() < tolerance
