"""Seeded stacks of matrices, as each format stores them and as the FP32 that they stand for."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
_AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


class Stack(NamedTuple):
    stored: dict[str, Tensor]  # by the last part of the name in a checkpoint
    exact: Callable[[], Tensor]


class Noise:
    """The same name gives the same numbers."""

    def __init__(self, name: str, device: str) -> None:
        generator = torch.Generator(device).manual_seed(zlib.crc32(name.encode()))
        self._options = {"generator": generator, "device": device}

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.bfloat16, **self._options)

    def around_one(self, *shape: int) -> Tensor:
        return torch.rand(shape, dtype=torch.float32, **self._options) + 0.5

    def below(self, end: int, *shape: int) -> Tensor:
        return torch.randint(end, shape, dtype=torch.uint8, **self._options)


def _words(nibbles: Tensor, order: list[int] | None = None) -> Tensor:
    """Each eight of the last dimension as an int32, the first in the lowest bits."""
    eights = nibbles.unflatten(-1, (-1, 8))[..., order or slice(None)].flatten(-2)
    return (eights[..., ::2] | eights[..., 1::2] << 4).contiguous().view(torch.int32)


def _fp8(noise: Noise, form: str, count: int, n: int, k: int) -> Stack:
    values = (noise.normal(count, n, k) * 64).to(torch.float8_e4m3fn)
    rows, columns = (1, k) if form == "fp8-channel" else (128, 128)
    scales = noise.around_one(count, n // rows, k // columns) / (64 * k**0.5)
    return Stack(
        {"weight": values, "weight_scale_inv" if form == "fp8" else "weight_scale": scales},
        lambda: values.float() * scales.repeat_interleave(rows, 1).repeat_interleave(columns, 2),
    )


def _tensor_fp8(noise: Noise, form: str, count: int, n: int, k: int) -> Stack:
    values = (noise.normal(count, n, k) * 64).to(torch.float8_e4m3fn)
    scales = noise.around_one(count) / (64 * k**0.5)
    stored = {"weight": values, "weight_scale": scales, "input_scale": torch.full_like(scales, 0.1)}
    return Stack(stored, lambda: values.float() * scales[:, None, None])


def _mxfp8(noise: Noise, form: str, count: int, n: int, k: int) -> Stack:
    values = (noise.normal(count, n, k) * 64).to(torch.float8_e4m3fn)
    exponents = noise.below(3, count, n, k // 32) + (120 - k.bit_length() // 2)
    return Stack(
        {"weight": values, "weight_scale": exponents},
        lambda: values.float() * torch.exp2(exponents.float() - 127).repeat_interleave(32, 2),
    )


def _e2m1(pairs: Tensor) -> Tensor:
    table = torch.tensor(_E2M1 + [-value for value in _E2M1], device=pairs.device)
    return table[torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2).int()]


def _nvfp4(noise: Noise, form: str, count: int, n: int, k: int) -> Stack:
    pairs = noise.below(256, count, n, k // 2)
    scales = (noise.around_one(count, n, k // 16) * 256).to(torch.float8_e4m3fn)
    # Gates and ups share theirs, since the frameworks' own kernels take only the gates'.
    factors = Noise("global", str(pairs.device)).around_one(count) / (768 * k**0.5)
    stored = {"weight_scale": scales}
    if form == "nvfp4":
        stored |= {"weight": pairs, "weight_scale_2": factors, "input_scale": factors * 0 + 0.01}
    else:
        stored |= {"weight_packed": pairs, "weight_global_scale": 1 / factors}
    return Stack(
        stored,
        lambda: _e2m1(pairs) * (scales.float() * factors[:, None, None]).repeat_interleave(16, 2),
    )


def _mxfp4(noise: Noise, form: str, count: int, n: int, k: int) -> Stack:
    pairs = noise.below(256, count, n, k // 2)
    exponents = noise.below(3, count, n, k // 32) + (124 - k.bit_length() // 2)

    def exact() -> Tensor:
        return _e2m1(pairs) * torch.exp2(exponents.float() - 127).repeat_interleave(32, 2)

    name = "weight_packed" if form == "mxfp4-compressed" else "weight"
    return Stack({name: pairs, "weight_scale": exponents}, exact)


def _int4(noise: Noise, form: str, count: int, n: int, k: int) -> Stack:
    group = 32 if form == "int4" else 128
    values = noise.below(15, count, n, k) + 1
    scales = (noise.around_one(count, n, k // group) / (5 * k**0.5)).bfloat16()
    zeros = noise.below(5, count, n, k // group) + 6
    if form in ("int4", "int4-fp8", "gptq"):
        zeros.fill_(8)
    if form == "awq":
        stored = {"qweight": _words(values.mT, _AWQ_ORDER), "qzeros": _words(zeros.mT, _AWQ_ORDER)}
        stored["scales"] = scales.mT
    elif form == "gptq":
        stored = {"qweight": _words(values).mT, "scales": scales.mT}
    else:
        stored = {"weight_packed": _words(values), "weight_scale": scales}
        if form == "int4-zeros":
            stored["weight_zero_point"] = _words(zeros.mT).mT

    def exact() -> Tensor:
        steps = values.float() - zeros.repeat_interleave(group, 2)
        return steps * scales.repeat_interleave(group, 2)

    return Stack(stored, exact)


def stack(noise: Noise, form: str, count: int, n: int, k: int) -> Stack:
    """Matrices [count, n, k] that keep a vector's elements about as large as they are."""
    if form == "bf16":
        values = noise.normal(count, n, k) / k**0.5
        return Stack({"weight": values}, values.float)
    makers = {"fp8": _fp8, "mxfp8": _mxfp8, "mxfp4": _mxfp4, "nvfp4": _nvfp4}
    make = _tensor_fp8 if form.startswith("fp8-tensor") else makers.get(form.split("-")[0], _int4)
    return make(noise, form, count, n, k)
