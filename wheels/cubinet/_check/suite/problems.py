"""Random GEMMs on the GPU, with their FP64 references."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cubinet._check.suite import abi
from cubinet._check.suite.library import FP8, TYPES, Ops, filled

NAN = float("nan")


def blocks(extent: int) -> int:
    return -(-extent // 128)


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16, deviation: float = 1) -> Tensor:
    drawn = torch.empty(shape, device="cuda", dtype=torch.bfloat16 if dtype == FP8 else dtype)
    return drawn.normal_(std=deviation).to(dtype)


def scales(*shape: int) -> Tensor:
    return torch.rand(shape, device="cuda") * 1.5 + 0.25


def scaled(values: Tensor, scale: Tensor | None, rows_per_scale: int = 1) -> Tensor:
    if scale is None:
        return values.double()
    spread = scale.repeat_interleave(128, -1).repeat_interleave(rows_per_scale, -2)
    return values.double() * spread[..., : values.shape[-2], : values.shape[-1]]


def swiglu(both: Tensor) -> Tensor:
    gate, up = both.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def worst_error(result: Tensor, reference: Tensor) -> float:
    """The largest error of an element, against its size plus its row's. NaN if any is NaN."""
    size = reference.abs() + reference.square().mean(-1, keepdim=True).sqrt() + 1e-30
    return ((result.double() - reference).abs() / size).max().item() if result.numel() else 0.0


class Scaling(NamedTuple):
    """How one FP8 operand is scaled."""

    per: int = abi.PER_BLOCK
    type: int = abi.FP32
    column_major: bool = False

    def draw(
        self, stacks: int, rows: int, steps: int, block: int, size: float = 1, whole: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The scales as they are stored, and as they apply to each row and step.

        With `whole`, a scale per tensor is one for all stacks.
        """
        shape = {
            abi.PER_BLOCK: (stacks, -(-rows // block), steps),
            abi.PER_ROW: (stacks, rows, 1),
            abi.PER_TENSOR: (1 if whole else stacks, 1, 1),
        }[self.per]
        held = real = scales(*shape) * size
        if self.type == abi.UE8M0:
            held = (real.log2().round() + 127).to(torch.uint8)
            real = held.view(torch.float8_e8m0fnu).float()
        if self.per == abi.PER_BLOCK:
            real = real.repeat_interleave(block, 1)[:, :rows]
        if self.column_major:
            held = held.mT.contiguous().mT
        return held, real.expand(stacks, rows, steps)


class Gemm:
    """Padding rows hold NaN. With `pad`, so do gaps between rows, and scales are row-major."""

    def __init__(
        self,
        dtype: torch.dtype,
        counts: Sequence[int],
        n: int,
        k: int,
        layout: int = abi.DENSE,
        epilogue: int = abi.NO_EPILOGUE,
        *,
        bias: bool = False,
        pad: int = 0,
        alignment: int = 0,
    ) -> None:
        self.layout, self.epilogue, self.counts, self.pad = layout, epilogue, counts, pad
        self.alignment = alignment
        self.before: Tensor | None = None  # what D holds in its real rows, if the GEMM adds to it
        self._lay_out()
        groups, rows = len(counts), len(self.owner)
        result = torch.bfloat16 if dtype == FP8 else dtype
        width = {abi.SWIGLU: n // 2, abi.DGLU: 2 * n}.get(epilogue, n)
        self.a = self._padded(normal(rows, k, dtype=dtype))
        self.a.view(torch.uint8)[self.owner < 0] = 255
        self.b = self._padded(
            normal(groups, n, k, dtype=dtype, deviation=1 if dtype == FP8 else k**-0.5)
        )
        self.canvas = torch.full((rows + 1, width + pad), NAN, device="cuda", dtype=result)
        self.d = self.canvas[:rows, :width]
        self.bias = normal(groups, n, dtype=result) if bias else None
        self.saved = self._padded(normal(rows, width)) if epilogue == abi.DGLU else None
        self.a_scale = self.b_scale = None
        if dtype == FP8:
            self.a_scale = scales(rows, blocks(k)).masked_fill(self.owner[:, None] < 0, NAN)
            self.b_scale = scales(groups, blocks(n), blocks(k)) * k**-0.5
        self.args = self._arguments()

    def _lay_out(self) -> None:
        room = {
            abi.SEGMENTS: [blocks(max(count, 1)) * 128 for count in self.counts],
            abi.OFFSETS: [count + -count % (self.alignment or 1) for count in self.counts],
            abi.MASKED: [max(self.counts) + self.pad] * len(self.counts),
        }.get(self.layout, self.counts)
        self.starts = [0, *itertools.accumulate(room)]
        spare = self.pad if self.layout == abi.OFFSETS else 0
        owner = torch.full((self.starts[-1] + spare,), -1, dtype=torch.int32)
        for group, count in enumerate(self.counts):
            owner[self.starts[group] :][:count] = group
        self.owner = owner.cuda()
        self.m = room[0] if self.layout == abi.MASKED else len(owner)
        ends = [start + count for start, count in zip(self.starts, self.counts, strict=False)]
        listed = self.counts if self.layout == abi.MASKED else ends
        self.index: Any = {abi.DENSE: None, abi.SEGMENTS: self.owner}.get(
            self.layout, torch.tensor(listed, dtype=torch.int32, device="cuda")
        )

    def _padded(self, tensor: Tensor) -> Tensor:
        if self.pad == 0:
            return tensor
        wide = torch.nn.functional.pad(tensor.view(torch.uint8), (0, 2 * self.pad), value=255)
        return wide.view(tensor.dtype)[..., : tensor.shape[-1]]

    def _arguments(self) -> Any:
        groups, n, k = self.b.shape
        fields: dict[str, Any] = {}
        if self.a_scale is not None:
            held = self.a_scale.view(-1, self.m, blocks(k))
            self.held_scale = held if self.pad else held.mT.contiguous().mT
            names = "a_scale_group_stride", "a_scale_row_stride", "a_scale_block_stride"
            fields |= dict(zip(names, self.held_scale.stride(), strict=True))
            fields |= {"a_scale": self.held_scale, "b_scale": self.b_scale}
        if self.saved is not None:
            fields |= {"saved": self.saved, "saved_stride": self.saved.stride(0)}
        return filled(
            abi.GemmArgs,
            type=TYPES[self.a.dtype],
            layout=self.layout,
            epilogue=self.epilogue,
            m=self.m,
            n=n,
            k=k,
            a=self.a,
            a_stride=self.a.stride(0),
            b=self.b,
            b_stride=self.b.stride(1),
            d=self.d,
            d_stride=self.d.stride(0),
            bias=self.bias,
            groups=groups,
            index=self.index,
            expected_rows=-(-sum(self.counts) // groups),
            group_alignment=self.alignment,
            **fields,
        )

    def write_fp32(self, accumulate: bool) -> None:
        self.canvas = self.canvas.float()
        self.d = self.canvas[: len(self.d), : self.d.shape[1]]
        self.args.d, self.args.d_type, self.args.accumulate = (
            self.d.data_ptr(),
            abi.FP32,
            accumulate,
        )
        if accumulate:
            self.before = torch.randn_like(self.d[self.owner >= 0])

    def rescale(self, of_a: Scaling, of_b: Scaling) -> None:
        """Draws other scales. The reference gets them for each row, and each step along K."""
        (groups, n, k), args = self.b.shape, self.args
        stacks = len(self.a) // self.m
        held, real = of_a.draw(stacks, self.m, blocks(k), 1, whole=True)
        self.a_scale = real.reshape(-1, blocks(k))
        self.held_scale, args.a_scale = held, held.data_ptr()
        args.a_scaling, args.a_scale_type = of_a.per, of_a.type
        args.a_scale_group_stride, args.a_scale_row_stride, args.a_scale_block_stride = (
            held.stride()
        )
        held, self.b_scale = of_b.draw(groups, n, blocks(k), 128, size=k**-0.5)
        self.held_b_scale, args.b_scale = held, held.data_ptr()
        args.b_scaling, args.b_scale_type = of_b.per, of_b.type
        args.b_scale_group_stride, args.b_scale_row_stride, args.b_scale_block_stride = (
            held.stride()
        )
        if not self.pad and not (of_a.column_major or of_b.column_major):
            for operand, part in itertools.product("ab", ("group", "row", "block")):
                setattr(args, f"{operand}_scale_{part}_stride", 0)

    def reference(self) -> Tensor:
        """The rows that belong to a group, in order."""
        parts = []
        for group, count in enumerate(self.counts):
            rows = slice(self.starts[group], self.starts[group] + count)
            a = scaled(self.a[rows], None if self.a_scale is None else self.a_scale[rows])
            of_b = None if self.b_scale is None else self.b_scale[group]
            by_rows = of_b is not None and len(of_b) == self.b.shape[1]
            b = scaled(self.b[group], of_b, 1 if by_rows else 128)
            part = a @ b.T + (0 if self.bias is None else self.bias[group].double())
            if self.saved is not None:
                saved = self.saved[rows].double().requires_grad_()
                (part,) = torch.autograd.grad(swiglu(saved), saved, part)
            parts.append(swiglu(part) if self.epilogue == abi.SWIGLU else part)
        return torch.cat(parts) + (0 if self.before is None else self.before)

    def run(self, ops: Ops, rank: int = 0) -> None:
        ops.give_workspace(self.args)
        self.args.plan = rank
        ops.call("gemm", self.args)
