"""What each type of rows costs an NVFP4 expert, against one that is not quantised. Needs no GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

FP8 = torch.float8_e4m3fn
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
Rounding = Callable[[Tensor], Tensor]


def nvfp4(matrix: Tensor, product: Rounding = Tensor.float) -> Tensor:
    """`product` rounds each value times its group's scale."""
    groups = matrix.unflatten(1, (-1, 16))
    factor = groups.abs().max() / (6 * 448)
    scales = (groups.abs().amax(2, keepdim=True) / (6 * factor)).to(FP8).float()
    steps = groups / (scales.clamp(min=2**-9) * factor)
    values = E2M1[torch.bucketize(steps.abs(), (E2M1[1:] + E2M1[:-1]) / 2)] * steps.sign()
    return (product(values * scales) * factor).flatten(1)


def fp8_rows(rows: Tensor) -> Tensor:
    scales = rows.abs().amax(1, keepdim=True) / 448
    return (rows / scales).to(FP8).float() * scales


def expert(x: Tensor, matrices: list[Tensor], rounded: Rounding) -> Tensor:
    gate, up, down = matrices
    x = rounded(x)
    return rounded(torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T


def main() -> None:
    torch.manual_seed(0)
    matrices = [torch.randn(n, k) / k**0.5 for n, k in ((768, 2048), (768, 2048), (2048, 768))]
    x, exact_weights = torch.randn(128, 2048), [nvfp4(each) for each in matrices]
    in_fp8 = [nvfp4(each, lambda products: (products / 8).to(FP8).float() * 8) for each in matrices]
    exact = expert(x, matrices, Tensor.float)
    for rows, result in {
        "BF16": expert(x, exact_weights, lambda rows: rows.bfloat16().float()),
        "FP8": expert(x, in_fp8, fp8_rows),
        "NVFP4, as on Blackwell": expert(x, exact_weights, nvfp4),
    }.items():
        print(f"{rows}: {(result - exact).norm() / exact.norm():.1%}")


if __name__ == "__main__":
    main()
