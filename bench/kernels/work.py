"""The benchmarks' problems, as calls to cubinet and to its peers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from cubinet._check.suite import abi
from cubinet._check.suite.experts import choices
from cubinet._check.suite.library import FP8, Ops
from cubinet._check.suite.problems import Gemm, blocks
from timing import Call, copies_of

BUILD = Path(os.environ.get("CUBINET_BUILD_DIR", Path(__file__).parents[2] / "build"))
LAYOUTS = {
    "gemm": abi.DENSE,
    "grouped": abi.OFFSETS,
    "segments": abi.SEGMENTS,
    "masked": abi.MASKED,
}


def built_ops() -> Ops:
    return Ops(BUILD / "lib/libcubinet_ops.so.1", BUILD / "kernels.cubinet")


class Case(NamedTuple):
    """`m` is rows per group."""

    op: str
    groups: int
    m: int
    n: int
    k: int
    skew: float = 0  # the i-th most popular expert gets i**skew times fewer rows

    def counts(self) -> list[int]:
        if self.skew == 0:
            return [self.m] * self.groups
        ids, _ = choices(self.m * self.groups // 4, self.groups, min(4, self.groups), self.skew)
        counts: list[int] = ids.flatten().bincount(minlength=self.groups).tolist()
        return counts


class GemmWork:
    def __init__(self, case: Case, counts: Sequence[int] = ()) -> None:
        layout, kind = case.op.split("_")
        dtype = FP8 if kind == "fp8" else torch.bfloat16
        self.gemm = Gemm(dtype, counts or case.counts(), case.n, case.k, LAYOUTS[layout])
        self.case = case
        self.weights = copies_of(self.gemm.b) if layout == "gemm" else [self.gemm.b]
        self.count = max(8, len(self.weights))

    def b(self, turn: int) -> torch.Tensor:
        return self.weights[turn % len(self.weights)]

    def ours(self, ops: Ops, rank: int = 0) -> Call:
        def call(turn: int) -> None:
            self.gemm.args.b = self.b(turn).data_ptr()
            self.gemm.run(ops, rank)

        return call

    def pytorch(self) -> Call | None:
        """None where PyTorch has no such operator, or refuses the shape."""
        gemm = self.gemm
        if gemm.a_scale is None or gemm.b_scale is None:
            if gemm.layout == abi.DENSE:
                return lambda turn: torch.mm(gemm.a, self.b(turn)[0].T, out=gemm.d)
            if gemm.layout == abi.OFFSETS:
                return lambda _: torch._grouped_mm(gemm.a, gemm.b.mT, gemm.index)
            return None
        (m, k), n = gemm.a.shape, gemm.b.shape[1]
        if gemm.layout != abi.DENSE or m % 4 or n % 16 or k % 128 or blocks(k) % 4:
            return None
        of_a, of_b = gemm.a_scale.T.contiguous().T, gemm.b_scale[0].T
        return lambda turn: torch._scaled_mm(
            gemm.a, self.b(turn)[0].T, of_a, of_b, out_dtype=torch.bfloat16
        )

    def deep_gemm(self, module: Any) -> Call | None:
        """FP8 only, with N and K compiled in. Its grouped GEMM needs padded segments."""
        gemm = self.gemm
        if gemm.b_scale is None or gemm.a.shape[1] % 128:
            return None
        if gemm.layout == abi.OFFSETS:
            padded = GemmWork(self.case._replace(op="segments_fp8"), gemm.counts)
            return padded.deep_gemm(module)
        groups, n, k = gemm.b.shape
        a, b, options = (
            (gemm.a, gemm.held_scale[0]),
            (gemm.b, gemm.b_scale),
            {"compiled_dims": "nk"},
        )
        if gemm.layout == abi.SEGMENTS:
            grouped = module.m_grouped_fp8_gemm_nt_contiguous
            return lambda _: grouped(a, b, gemm.d, gemm.index, **options)
        if gemm.layout == abi.MASKED:
            a, d = (gemm.a.view(groups, -1, k), gemm.held_scale), gemm.d.view(groups, -1, n)
            masked = module.m_grouped_fp8_gemm_nt_masked
            return lambda _: masked(a, b, d, gemm.index, self.case.m, **options)
        return lambda turn: module.fp8_gemm_nt(a, (self.b(turn)[0], b[1][0]), gemm.d, **options)
