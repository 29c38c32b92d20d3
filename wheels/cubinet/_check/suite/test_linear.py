"""FP8 GEMMs whose A is BF16."""

from typing import Any

import pytest
import torch
from torch import Tensor

from cubinet._check.suite import abi
from cubinet._check.suite.library import FP8, Ops, filled
from cubinet._check.suite.problems import NAN, blocks, normal, scaled, scales, worst_error
from cubinet._check.suite.test_moe import quantized


class Linear:
    """Gaps between rows hold NaN, and so does a row past the result."""

    def __init__(self, m: int, n: int, k: int, bias: bool = False, pad: int = 0) -> None:
        self.a = torch.full((m, k + pad), NAN, device="cuda", dtype=torch.bfloat16)[:, :k]
        self.b = torch.full((n, k + pad), 255, device="cuda", dtype=torch.uint8).view(FP8)[:, :k]
        self.a.copy_(normal(m, k))
        self.b.copy_(normal(n, k, dtype=FP8))
        self.b_scale = scales(blocks(n), blocks(k))
        self.bias = normal(n, deviation=k**0.5) if bias else None
        self.canvas = torch.full((m + 1, n + pad), NAN, device="cuda", dtype=torch.bfloat16)
        self.d = self.canvas[:m, :n]

    def arguments(self, ops: Ops, **changes: Any) -> Any:
        (m, k), n = self.a.shape, len(self.b)
        fields: dict[str, Any] = {"type": abi.FP8, "a_type": abi.BF16, "m": m, "n": n, "k": k}
        for name, matrix in {"a": self.a, "b": self.b, "d": self.d}.items():
            fields |= {name: matrix, f"{name}_stride": matrix.stride(0)}
        args = filled(abi.GemmArgs, b_scale=self.b_scale, bias=self.bias, **fields | changes)
        ops.give_workspace(args)
        return args

    def run(self, ops: Ops) -> Tensor:
        ops.call("gemm", self.arguments(ops))
        assert self.canvas.isnan().sum() == self.canvas.numel() - self.d.numel()
        return self.d.clone()

    def error(self, rounded: bool) -> float:
        """Against the product of A as it is, or as it is quantised."""
        a = scaled(*quantized(self.a)) if rounded else self.a.double()
        product = a @ scaled(self.b, self.b_scale, 128).T
        return worst_error(self.d, product if self.bias is None else product + self.bias)


@pytest.mark.parametrize("m", [1, 7, 8, 9, 16])
@pytest.mark.parametrize(("per_sm", "k"), [(0, 128), (0, 1152), (0, 3968), (2, 2176)])
def test_a_few_rows_are_not_rounded(ops: Ops, m: int, per_sm: int, k: int) -> None:
    """The blocks for each SM and the length of K select the variant."""
    n = 16 * (per_sm * torch.cuda.get_device_properties(0).multi_processor_count + 17)
    linear = Linear(m, n, k, bias=m % 2 == 1, pad=16 * (m > 7))
    first = linear.run(ops)
    assert linear.error(rounded=False) < 4e-3
    assert torch.equal(linear.run(ops), first)


@pytest.mark.parametrize("size", [1e-14, 1e15])
def test_a_few_rows_meet_every_finite_weight_at_any_size(ops: Ops, size: float) -> None:
    linear = Linear(2, 256, 128)
    codes = torch.arange(256, device="cuda", dtype=torch.uint8)
    linear.b.view(torch.uint8).copy_(torch.where(codes % 128 == 127, 0, codes)[:, None])
    linear.a.mul_(size).abs_()
    linear.run(ops)
    exact = linear.a.double() @ scaled(linear.b, linear.b_scale, 128).T
    assert torch.allclose(linear.d.double(), exact, rtol=5e-3, atol=0)


@pytest.mark.parametrize(
    ("m", "n", "k", "cap"),
    [
        (17, 272, 1152, 0),
        (3333, 2064, 1424, 0),
        (3, 264, 256, 0),
        (3, 272, 144, 0),
        (3, 272, 256, 3),
    ],
)
def test_other_rows_are_quantised(ops: Ops, m: int, n: int, k: int, cap: int) -> None:
    ops.max_sms = cap
    linear = Linear(m, n, k, bias=True, pad=16)
    linear.run(ops)
    assert linear.error(rounded=True) < 6e-3


def test_what_a_bf16_a_does_not_allow_is_refused(ops: Ops) -> None:
    linear = Linear(2, 128, 128)
    for changes, words in [
        ({"a_type": abi.FP16}, "only be BF16"),
        ({"type": abi.FP16}, "dense FP8"),
        ({"a_scale": linear.b_scale}, "has no scales"),
        ({"a_stride": 132}, "a_stride"),
        ({"d": linear.a}, "overlaps a"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            ops.call("gemm", linear.arguments(ops, **changes))
    args = linear.arguments(ops)
    args.workspace_size = 16
    with pytest.raises(RuntimeError, match="cubinet_gemm_workspace"):
        ops.call("gemm", args)
