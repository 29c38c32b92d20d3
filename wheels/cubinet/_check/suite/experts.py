"""Random MoE layers in every format, as checkpoints store them, with their FP64 references."""

import ctypes
import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cubinet._check.suite import abi
from cubinet._check.suite.library import FP8, TYPES, Ops, filled

E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


@dataclasses.dataclass(frozen=True)
class Format:
    type: int
    rows: torch.dtype = torch.bfloat16
    scaling: int = abi.PER_BLOCK
    scale_type: int = 0
    checkpoint: int = abi.ROW_MAJOR
    group_size: int = 0  # -1 is a whole row
    zero_points: bool = False
    block_size: int = 0

    @property
    def wide(self) -> torch.dtype:
        return torch.bfloat16 if self.rows == FP8 else self.rows


def words_of(codes: Tensor, dim: int) -> Tensor:
    """Packs eight codes of 4 bits along `dim` into each int32, the first lowest."""
    pairs = codes.movedim(dim, -1).to(torch.uint8)
    words = (pairs[..., ::2] | pairs[..., 1::2] << 4).flatten().view(torch.int32)
    return words.view(*pairs.shape[:-1], -1).movedim(-1, dim).contiguous()


def int4_words(codes: Tensor, checkpoint: int, *, of_zero_points: bool = False) -> Tensor:
    """Weights [experts, n, k], or zero points [experts, n, groups], in a checkpoint's layout."""
    if checkpoint == abi.ROW_MAJOR:
        return words_of(codes, 1 if of_zero_points else 2)
    if checkpoint == abi.AWQ:
        return words_of(codes.mT.unflatten(2, (-1, 8))[..., AWQ_ORDER].flatten(2), 2)
    if of_zero_points:
        return words_of((codes.mT - int(checkpoint == abi.GPTQ)) % 16, 2)
    return words_of(codes.mT, 1)


def e2m1_values(codes: Tensor) -> Tensor:
    table = torch.tensor([*E2M1, *(-value for value in E2M1)], dtype=torch.float64)
    return table.to(codes.device)[codes.long()]


def mx_factors(exponents: Tensor) -> Tensor:
    return torch.exp2(exponents.double() - 127).repeat_interleave(32, -1)


class Matrices:
    """One matrix for each expert. `exact` is what they stand for, with rows of about unit norm."""

    def __init__(
        self, form: Format, experts: int, n: int, k: int, gating: int, device: str = "cuda"
    ) -> None:
        self.format, self.shape, self.gating, self.device = form, (experts, n, k), gating, device
        self.global_scales: Tensor | None = None
        self.scale: Tensor | None = None
        self.zero_points: Tensor | None = None
        if form.type == abi.FP8:
            self._draw_fp8()
        elif form.type == abi.MXFP4:
            self._draw_mxfp4()
        elif form.type == abi.INT4:
            self._draw_int4()
        elif form.type == abi.NVFP4:
            self._draw_nvfp4()
        elif form.type == abi.MXFP8:
            self._draw_mxfp8()
        else:
            self.values = (torch.randn(self.shape, device=device) * k**-0.5).to(form.rows)
            self.exact = self.values.double()

    @classmethod
    def identity(cls, form: Format, size: int) -> "Matrices":
        """One quantised matrix, without gates."""
        made = cls(form, 1, size, size, abi.UNGATED)
        ones = torch.eye(size, device=made.device, dtype=torch.int64)[None]
        made.exact = ones.double()
        assert made.scale is not None
        one = 127 if made.scale.dtype == torch.uint8 else 1
        made.scale = torch.full(made.scale.shape, one, device=made.device).to(made.scale.dtype)
        if form.type in (abi.FP8, abi.MXFP8):
            made.values = ones.float().to(FP8)
        elif form.type == abi.INT4:
            made.values = int4_words(ones + 8, form.checkpoint)
            if form.zero_points:
                eights = torch.full((1, size, made.scale.numel() // size), 8, device=made.device)
                made.zero_points = int4_words(eights, form.checkpoint, of_zero_points=True)
        else:
            made.values = words_of(E2M1.index(1) * ones, 2).view(torch.uint8)
        if made.global_scales is not None:
            made.global_scales.fill_(1)
        return made

    def _projections(self) -> tuple[int, ...]:
        """The shape of an array with a number for each expert's gates and ups."""
        return self.shape[:1] if self.gating == abi.UNGATED else (self.shape[0], 2)

    def _for_each_row(self, numbers: Tensor) -> Tensor:
        experts, n, _ = self.shape
        numbers = numbers.view(experts, -1).double()
        if self.gating == abi.INTERLEAVED:
            return numbers.repeat(1, n // 2)[..., None]
        return numbers.repeat_interleave(n // numbers.shape[1], 1)[..., None]

    def _draw_scales(self, *shape: int) -> Tensor:
        return (torch.rand(shape, device=self.device) * 1.5 + 0.25) * self.shape[2] ** -0.5

    def _draw_fp8(self) -> None:
        form, (experts, n, k) = self.format, self.shape
        side = form.block_size or 128
        shape = {
            abi.PER_BLOCK: (experts, -(-n // side), -(-k // side)),
            abi.PER_ROW: (experts, n),
            abi.PER_TENSOR: (experts,),
            abi.PER_PROJECTION: self._projections(),
        }[form.scaling]
        self.values = torch.randn(self.shape, device=self.device).to(FP8)
        self.scale = scale = self._draw_scales(*shape)
        if form.scale_type == abi.UE8M0:
            scale = scale.log2().round().exp2()
            self.scale = (scale.log2().round() + 127).to(torch.uint8)
        if form.scaling == abi.PER_BLOCK:
            scale = scale.repeat_interleave(side, 1).repeat_interleave(side, 2)[:, :n, :k]
        elif form.scaling == abi.PER_PROJECTION:
            scale = self._for_each_row(scale)
        else:
            scale = scale.view(experts, -1, 1)
        self.exact = self.values.double() * scale

    def _draw_mxfp8(self) -> None:
        experts, n, k = self.shape
        values = (torch.randn(self.shape, device=self.device) * 100).clamp(-448, 448)
        self.scale = ((self._draw_scales(experts, n, k // 32) / 100).log2() + 127.5).to(torch.uint8)
        if k > 64:  # as for MXFP4
            values[:, ::3, :32] = 0
            self.scale[:, ::3, 0] = 160
            self.scale[:, ::5, 1] -= 13
        self.values = values.to(FP8)
        self.exact = self.values.double() * mx_factors(self.scale)

    def _draw_nvfp4(self) -> None:
        experts, n, k = self.shape
        codes = torch.randint(16, self.shape, device=self.device)
        scales = torch.rand(experts, n, k // 16, device=self.device) * 400 + 48
        if k > 64:  # a group of zeros, and scales that are 0, subnormal and negative
            codes[:, ::3, :16] &= 8
            scales[:, ::5, 1], scales[:, ::7, 2] = 0, 3 * 2**-9
            scales[:, ::2, 3] *= -1
        factors = self._draw_scales(*self._projections()) / 800
        divides = self.format.checkpoint == abi.NVFP4_COMPRESSED_TENSORS
        self.set_nvfp4(codes, scales.to(FP8), 1 / factors if divides else factors)

    def set_nvfp4(self, codes: Tensor, scales: Tensor, global_scales: Tensor) -> None:
        self.values = words_of(codes, 2).view(torch.uint8)
        self.scale, self.global_scales = scales, global_scales
        factors = self._for_each_row(global_scales)
        if self.format.checkpoint == abi.NVFP4_COMPRESSED_TENSORS:
            factors = 1 / factors
        self.exact = e2m1_values(codes) * scales.double().repeat_interleave(16, 2) * factors

    def _draw_mxfp4(self) -> None:
        experts, n, k = self.shape
        codes = torch.randint(16, self.shape, device=self.device)
        self.scale = ((self._draw_scales(experts, n, k // 32) / 3).log2() + 127.5).to(torch.uint8)
        # A group of zeros may have any scale, and one far below the rest must do no harm.
        if k > 64:
            codes[:, ::3, :32] &= 8
            self.scale[:, ::3, 0] = 140
            # The drawn scales lie within 2^3, and FP8 rows take a row's within 2^11.
            self.scale[:, ::5, 1] -= 8 if self.format.rows == FP8 else 13
        self.values = words_of(codes, 2).view(torch.uint8)
        self.exact = e2m1_values(codes) * mx_factors(self.scale)

    def _draw_int4(self) -> None:
        form, (experts, n, k) = self.format, self.shape
        group = k if form.group_size < 0 else form.group_size
        codes = torch.randint(16, self.shape, device=self.device)
        scale = (self._draw_scales(experts, n, k // group) / 5).to(form.wide)
        if k > group:  # scales that are 0, far below the rest, and negative
            scale[:, ::5, 0] = 0
            scale[:, 1::5, 0] /= 512
            scale[:, ::2, -1] *= -1
        zeros = torch.full_like(scale, 8, dtype=torch.int64)
        if form.zero_points:
            zeros.random_(16)
            self.zero_points = int4_words(zeros, form.checkpoint, of_zero_points=True)
        self.values = int4_words(codes, form.checkpoint)
        self.scale = scale if form.checkpoint == abi.ROW_MAJOR else scale.mT.contiguous()
        steps = codes - zeros.repeat_interleave(group, 2)
        self.exact = steps * scale.double().repeat_interleave(group, 2)

    def pack(self, ops: Ops) -> None:
        """The values are replaced by any packed form, which holds the scales too."""
        form, (experts, n, k) = self.format, self.shape
        if form.type in (abi.BF16, abi.FP16, abi.FP8):
            return
        args = filled(
            abi.PackArgs,
            type=form.type,
            rows_type=TYPES[form.rows],
            checkpoint=form.checkpoint,
            gating=self.gating,
            experts=experts,
            n=n,
            k=k,
            group_size=k if form.group_size < 0 else form.group_size,
            values=self.values,
            scales=self.scale,
            zero_points=self.zero_points,
            global_scales=self.global_scales,
        )
        args.packed_size = ops.size_of("moe_packed_size", args)
        packed = torch.full((args.packed_size,), 255, dtype=torch.uint8, device=self.device)
        args.packed = packed.data_ptr()
        ops.call("moe_pack", args)
        self.values, self.scale = packed, None


def activated(
    both: Tensor, gating: int, activation: int, limit: float, caps: tuple[float, float]
) -> Tensor:
    gate, up = both, None
    if gating == abi.STACKED:
        gate, up = both.chunk(2, -1)
    elif gating == abi.INTERLEAVED:
        gate, up = both[..., ::2], both[..., 1::2]
    if limit:
        gate, up = gate.clamp(max=limit), None if up is None else up.clamp(-limit, limit)
    if activation == abi.SITU and up is not None:
        up = caps[1] * (up / caps[1]).tanh() if caps[1] else up
        return caps[0] * (gate / caps[0]).tanh() * gate.sigmoid() * up
    gate = {
        abi.SILU: functional.silu(gate),
        abi.GELU: functional.gelu(gate),
        abi.GELU_TANH: functional.gelu(gate, approximate="tanh"),
        abi.RELU2: gate.relu().square(),
        abi.GPT_OSS: gate * (1.702 * gate).sigmoid(),
    }[activation]
    return gate if up is None else gate * (up + int(activation == abi.GPT_OSS))


class Layer:
    def __init__(
        self,
        ops: Ops,
        form: Format,
        experts: int,
        hidden: int,
        intermediate: int,
        *,
        gating: int = abi.STACKED,
        activation: int = abi.SILU,
        limit: float = 0,
        caps: tuple[float, float] = (0, 0),  # SiTU's, for gates and ups
        biased: bool = False,
    ) -> None:
        self.ops, self.format, self.sizes = ops, form, (experts, hidden, intermediate)
        self.gating, self.activation, self.limit, self.caps = gating, activation, limit, caps
        n = intermediate if gating == abi.UNGATED else 2 * intermediate
        self.gate_up = Matrices(form, experts, n, hidden, gating)
        self.down = Matrices(form, experts, hidden, intermediate, abi.UNGATED)
        self.gate_up.pack(ops)
        self.down.pack(ops)
        self.biases = [self._normal(experts, width) if biased else None for width in (n, hidden)]

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device="cuda", dtype=self.format.wide)

    def feed(self, ids: Tensor, weights: Tensor, expert_map: Tensor | None = None) -> None:
        """Draws tokens for these choices, and poisons padding, the output and the workspace."""
        form, (experts, hidden, intermediate) = self.format, self.sizes
        self.ids, self.weights, self.expert_map = ids, weights, expert_map
        self.canvas = torch.full((2, len(ids), hidden + 8), torch.nan, device="cuda").to(form.wide)
        self.x, self.out = self.canvas[:, :, :hidden]
        self.x.copy_(self._normal(len(ids), hidden))
        self.args = filled(
            abi.MoeArgs,
            type=form.type,
            ids_type=TYPES[ids.dtype],
            weights_type=TYPES[weights.dtype],
            tokens=len(ids),
            hidden=hidden,
            intermediate=intermediate,
            experts=experts,
            top_k=ids.shape[1],
            x=self.x,
            x_stride=hidden + 8,
            ids=ids,
            weights=weights,
            gate_up=self.gate_up.values,
            down=self.down.values,
            gate_up_scale=self.gate_up.scale,
            down_scale=self.down.scale,
            out=self.out,
            out_stride=hidden + 8,
            gating=self.gating,
            activation=self.activation,
            limit=self.limit,
            scaling=form.scaling,
            scale_type=form.scale_type,
            rows_type=TYPES[form.rows],
            group_size=128 if form.group_size < 0 else form.group_size,
            zero_points=form.zero_points,
            gate_up_bias=self.biases[0],
            down_bias=self.biases[1],
            expert_map=expert_map,
            mapped_experts=0 if expert_map is None else len(expert_map),
            block_size=form.block_size,
            situ_beta=self.caps[0],
            situ_linear_beta=self.caps[1],
        )
        self.give_workspace()

    def give_workspace(self) -> None:
        size = self.ops.size_of("moe_workspace", self.args)
        self.workspace = torch.full((size,), 255, dtype=torch.uint8, device="cuda")
        self.workspace[1::2] = 127  # still NaN in every type, but not the kernels' own blank
        self.args.workspace, self.args.workspace_size = self.workspace.data_ptr(), size

    def route_by(self, route: Any) -> None:
        self.args.ids = self.args.weights = None
        self.args.route = ctypes.addressof(route)

    def reference(
        self, tokens: slice = slice(None), rounded: Callable[[Tensor], Tensor] = Tensor.double
    ) -> Tensor:
        """The rows of each GEMM pass through `rounded`."""
        x, ids, weights = self.x[tokens].double(), self.ids[tokens], self.weights[tokens].double()
        if self.expert_map is not None:
            mapped = (ids >= 0) & (ids < len(self.expert_map))
            ids = torch.where(mapped, self.expert_map[ids * mapped], -1)
        out = torch.zeros_like(x)
        for expert in ids[(ids >= 0) & (ids < self.sizes[0])].unique().tolist():
            token, choice = (ids == expert).nonzero(as_tuple=True)
            first, second = (None if b is None else b[expert].double() for b in self.biases)
            rows = functional.linear(rounded(x[token]), self.gate_up.exact[expert], first)
            rows = activated(rows, self.gating, self.activation, self.limit, self.caps)
            rows = functional.linear(rounded(rows), self.down.exact[expert], second)
            out.index_add_(0, token, rows * weights[token, choice, None])
        return out

    def run(self) -> None:
        self.ops.call("moe", self.args)


def choices(tokens: int, experts: int, top_k: int, skew: float = 0) -> tuple[Tensor, Tensor]:
    """Ids and weights. With `skew`, the i-th most popular expert is drawn i**skew times less."""
    popularity = (torch.randperm(experts, device="cuda") + 1.0) ** -skew
    ids = torch.multinomial(popularity.expand(tokens, -1), top_k)
    return ids, torch.rand(tokens, top_k, device="cuda").softmax(-1)
