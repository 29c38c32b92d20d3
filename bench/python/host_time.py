"""Host microseconds per call: the median of 200 bursts of 100, each begun on an idle GPU."""

import statistics
import time
from collections.abc import Callable

import cubinet.torch as ops
import torch
from cubinet import deep_gemm

M, N, K, GROUPS = 128, 512, 512, 4


def microseconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(100):
        call()
    return (time.perf_counter() - start) * 1e6 / 100


def main() -> None:
    torch.set_default_device("cuda")
    torch.set_grad_enabled(False)
    a, b, d = (torch.randn(shape).bfloat16() for shape in ((M, K), (N, K), (M, N)))
    a8 = ops.quantize_fp8(a)
    b8 = b.to(torch.float8_e4m3fn), torch.ones(N // 128, K // 128)
    many_a8, many_b8 = ([torch.stack([part] * GROUPS) for part in pair] for pair in (a8, b8))
    many_a8[1] = deep_gemm.get_mn_major_tma_aligned_tensor(many_a8[1])
    many_d, counts = torch.stack([d] * GROUPS), torch.full((GROUPS,), M, dtype=torch.int32)
    torch.set_default_device(None)  # a default device slows every call into PyTorch
    transposed = b.T
    calls: dict[str, Callable[[], object]] = {
        "gemm, out=": lambda: ops.gemm(a, b, out=d),
        "gemm": lambda: ops.gemm(a, b),
        "gemm_fp8, out=": lambda: ops.gemm_fp8(*a8, *b8, out=d),
        "gemm_fp8": lambda: ops.gemm_fp8(*a8, *b8),
        "deep_gemm.bf16_gemm_nt": lambda: deep_gemm.bf16_gemm_nt(a, b, d),
        "deep_gemm.fp8_gemm_nt": lambda: deep_gemm.fp8_gemm_nt(a8, b8, d),
        "deep_gemm.m_grouped_fp8_gemm_nt_masked": lambda: deep_gemm.m_grouped_fp8_gemm_nt_masked(
            many_a8, many_b8, many_d, counts, M
        ),
        "torch.ops.cubinet.gemm": lambda: torch.ops.cubinet.gemm(a, b),
        "torch.mm, out=": lambda: torch.mm(a, transposed, out=d),
        "torch.mm": lambda: torch.mm(a, transposed),
    }
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    # The calls take turns, so that a slow spell of the host falls on all alike.
    rounds = [{name: microseconds(call) for name, call in calls.items()} for _ in range(200)]
    for name in calls:
        print(f"{statistics.median(each[name] for each in rounds):6.1f} us  {name}")


if __name__ == "__main__":
    main()
