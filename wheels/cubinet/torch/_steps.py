"""FP8 quantisation, and the steps of an MoE layer around its GEMMs."""

from torch import Tensor

from cubinet.torch._dispatch import call, operators

_quantize_fp8 = operators.quantize_fp8.default
_route = operators.moe_route.default
_gate = operators.moe_gate.default
_permute = operators.moe_permute.default
_combine = operators.moe_combine.default


def quantize_fp8(x: Tensor, swiglu: bool = False) -> tuple[Tensor, Tensor]:
    """E4M3 values and their 1x128 scales: of x or, with `swiglu`, of silu(gates) * ups."""
    results: tuple[Tensor, Tensor] = call(_quantize_fp8, x, swiglu)
    return results


def moe_route(
    logits: Tensor,
    top_k: int,
    scoring: str = "softmax",
    normalize: bool = False,
    bias: Tensor | None = None,
    groups: int = 0,
    top_groups: int = 0,
    scale: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Each token's best experts and their weights, from logits [tokens, experts]."""
    results: tuple[Tensor, Tensor] = call(
        _route, logits, top_k, scoring, normalize, bias, groups, top_groups, scale
    )
    return results


def moe_gate(
    x: Tensor,
    gate: Tensor,
    top_k: int,
    scoring: str = "softmax",
    normalize: bool = False,
    padding: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`moe_route` of x [tokens, hidden] times gate [experts, hidden] transposed, both BF16.

    The logits are rounded to BF16. Where `padding` [tokens] is true, a token gets ids of -1 and
    weights of 0.
    """
    results: tuple[Tensor, Tensor] = call(_gate, x, gate, top_k, scoring, normalize, padding)
    return results


def moe_permute(x: Tensor, ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """A row per choice, sorted by expert; where each expert's rows end; and each choice's row."""
    results: tuple[Tensor, Tensor, Tensor] = call(_permute, x, ids, experts)
    return results


def moe_combine(rows: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
    """Each token's weighted sum of its rows. `positions` come from `moe_permute`."""
    return call(_combine, rows, positions, weights)
