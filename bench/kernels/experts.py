"""Real models' MoE layers, with random weights and routing, and what they should compute."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

FP8 = torch.float8_e4m3fn
# The weights' format, and "_fp8" if the rows are FP8 but the weights are not plain FP8.
FORMATS = ["bf16", "fp8", "mxfp4", "mxfp4_fp8", "int4", "int4_fp8", "nvfp4", "nvfp4_fp8"]
FORMATS += ["mxfp8", "mxfp8_fp8", "fp8_tensor", "fp8_block64", "fp8_block32"]
GROUP = 128  # the length of INT4's groups
BLOCKS = {"fp8": 128, "fp8_block64": 64, "fp8_block32": 32}
GPT_OSS_LIMIT = 7.0


class Model(NamedTuple):
    """The share of a layer that one GPU holds."""

    experts: int
    top_k: int
    hidden: int
    intermediate: int
    gpt_oss: bool = False  # it has biases, interleaved gates and an activation of its own

    def exists_in(self, format: str) -> bool:
        multiple = GROUP if format.startswith("int4") else BLOCKS.get(format, 32)
        return self.intermediate % multiple == 0


def has_fp8_rows(format: str) -> bool:
    return format.startswith("fp8") or format.endswith("_fp8")


MODELS = {
    "Qwen3-30B-A3B": Model(128, 8, 2048, 768),
    "DeepSeek-V3-TP8": Model(256, 8, 7168, 256),
    "gpt-oss-120b": Model(128, 4, 2880, 2880, gpt_oss=True),
    "Mixtral-8x7B-TP4": Model(8, 2, 4096, 3584),
    "GLM-4.5-Air": Model(128, 8, 4096, 1408),
    "Qwen3-235B-TP4": Model(128, 8, 4096, 384),
    "Qwen3-Next-TP2": Model(512, 10, 2048, 256),
}


class Matrices(NamedTuple):
    """One matrix for each expert, as compressed-tensors stores INT4, and ModelOpt NVFP4."""

    values: Tensor
    scales: Tensor | None
    bias: Tensor | None
    global_scales: Tensor | None = None


class Experts(NamedTuple):
    model: Model
    format: str
    gate_up: Matrices
    down: Matrices


class Batch(NamedTuple):
    x: Tensor
    ids: Tensor
    weights: Tensor


def random_matrices(format: str, count: int, n: int, k: int, biased: bool) -> Matrices:
    """Scaled so that a product is about as large as its input."""

    def normal(*shape: int, deviation: float) -> Tensor:
        return torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_(0, deviation)

    def around(middle: float, *shape: int) -> Tensor:
        return torch.empty(shape, device="cuda").uniform_(middle / 2, middle * 3 / 2)

    unit = k**-0.5
    bias = normal(count, n, deviation=0.5) if biased else None
    if format == "bf16":
        return Matrices(normal(count, n, k, deviation=unit), None, bias)
    if format.startswith(("fp8", "mxfp8")):
        values = normal(count, n, k, deviation=64).clamp_(-448, 448).to(FP8)
        if format.startswith("mxfp8"):
            exponents = around(unit / 64, count, n, k // 32).log2_().add_(127.5)
            return Matrices(values, exponents.to(torch.uint8), bias)
        blocks = (n // BLOCKS[format], k // BLOCKS[format]) if format in BLOCKS else ()
        return Matrices(values, around(unit / 64, count, *blocks), bias)
    pairs = torch.randint(256, (count, n, k // 2), dtype=torch.uint8, device="cuda")
    if format.startswith("int4"):
        scales = around(unit / 4.6, count, n, k // GROUP).bfloat16()
        return Matrices(pairs.view(torch.int32), scales, bias)
    if format.startswith("nvfp4"):
        scales = around(256, count, n, k // 16).to(FP8)
        return Matrices(pairs, scales, bias, around(unit / 768, count))
    middle = 127 + round(math.log2(unit / 4))
    shape = count, n, k // 32
    scales = torch.randint(middle - 1, middle + 2, shape, dtype=torch.uint8, device="cuda")
    return Matrices(pairs, scales, bias)


def random_experts(model: Model, format: str) -> Experts:
    torch.manual_seed(0)
    count, _, hidden, intermediate, biased = model
    gate_up = random_matrices(format, count, 2 * intermediate, hidden, biased)
    down = random_matrices(format, count, hidden, intermediate, biased)
    return Experts(model, format, gate_up, down)


def routed_batches(model: Model, tokens: int, count: int) -> list[Batch]:
    """The i-th most popular expert is drawn i times less often than the first.

    Each batch ranks the experts anew, as the layers of a model do, so it finds other weights in
    L2 than those that it needs. The result depends only on the arguments.
    """
    torch.manual_seed(tokens)
    ranks = torch.rand(count, 1, model.experts, device="cuda").argsort() + 1
    # Drawing without replacement is a race of exponential delays.
    delays = torch.empty(count, tokens, model.experts, device="cuda").exponential_() * ranks
    ids = delays.topk(model.top_k, largest=False).indices.int()
    weights = torch.rand(ids.shape, device="cuda").softmax(-1)
    x = torch.randn(count, tokens, model.hidden, dtype=torch.bfloat16, device="cuda")
    return [Batch(x[turn], ids[turn].clone(), weights[turn].clone()) for turn in range(count)]


def dequantized(matrices: Matrices, format: str, ids: Tensor) -> Tensor:
    values = matrices.values.view(torch.uint8)[ids]
    if matrices.scales is None:
        return values.view(torch.bfloat16).float()
    scales = matrices.scales.float()[ids]
    if matrices.global_scales is not None:
        scales *= matrices.global_scales[ids, None, None]
    if format.startswith("mx"):
        scales = (scales - 127).exp2()
    if format == "fp8_tensor":
        return values.view(FP8).float() * scales[:, None, None]
    if format.startswith(("fp8", "mxfp8")):
        values = values.view(FP8).float()
        scales = scales.repeat_interleave(BLOCKS.get(format, 1), 1)
    else:
        codes = torch.stack([values & 15, values >> 4], -1).flatten(2)
        if format.startswith("int4"):
            values = codes.float() - 8
        else:
            sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=codes.device)
            values = torch.cat([sizes, -sizes])[codes.int()]
    return (values.view(*scales.shape, -1) * scales[..., None]).flatten(2)


def last_row(experts: Experts, batch: Batch) -> Tensor:
    """The layer's result for the last token, in FP32."""
    ids = batch.ids[-1].long()

    def times(matrices: Matrices, rows: Tensor) -> Tensor:
        product = (dequantized(matrices, experts.format, ids) * rows[:, None]).sum(-1)
        return product if matrices.bias is None else product + matrices.bias[ids]

    both = times(experts.gate_up, batch.x[-1:].float())
    if experts.model.gpt_oss:
        gate = both[:, ::2].clamp(max=GPT_OSS_LIMIT)
        up = both[:, 1::2].clamp(-GPT_OSS_LIMIT, GPT_OSS_LIMIT)
        inner = gate * (1.702 * gate).sigmoid() * (up + 1)
    else:
        gate, up = both.chunk(2, -1)
        inner = gate * gate.sigmoid() * up
    return (batch.weights[-1, :, None] * times(experts.down, inner)).sum(0)


def floor_microseconds(experts: Experts, batches: list[Batch], card: str) -> float:
    """The longer of reading the chosen experts once, and of the products at the usual peak."""
    model = experts.model
    arrays = [array for array in (*experts.gate_up, *experts.down) if array is not None]
    each = sum(array.nbytes for array in arrays) / model.experts
    ids = torch.stack([batch.ids.flatten() for batch in batches]).long()
    chosen = ids.new_zeros(len(batches), model.experts).scatter_(1, ids, 1).sum().item()
    reading = each * chosen / len(batches) / (4.4e6 if "H200" in card else 3.1e6)
    operations = 6 * batches[0].ids.numel() * model.hidden * model.intermediate
    return float(max(reading, operations / (1475e6 if has_fp8_rows(experts.format) else 790e6)))
