"""Seconds from the start of a process to the result of its first GEMM: the median of 3 runs."""

import statistics
import subprocess
import sys
import time

PROGRAM = """
import time, torch
a = torch.ones(4096, 4096, dtype=torch.bfloat16, device="cuda")
torch.cuda.synchronize()
ready = time.time()
{gemm}
torch.cuda.synchronize()
print(ready, time.time())
assert d[0, 0].item() == 4096
"""
GEMMS = {
    "cubinet": "import cubinet.torch; d = cubinet.torch.gemm(a, a)",
    "torch.mm": "d = torch.mm(a, a.T)",
}


def seconds(gemm: str) -> tuple[float, float]:
    start = time.time()
    output = subprocess.check_output([sys.executable, "-c", PROGRAM.format(gemm=gemm)])
    ready, done = map(float, output.split())
    return done - start, done - ready


def main() -> None:
    for name, gemm in GEMMS.items():
        whole, own = map(statistics.median, zip(*(seconds(gemm) for _ in range(3)), strict=True))
        print(f"{name}: {whole:.2f} s, of which {own:.3f} s after PyTorch and CUDA were up")


if __name__ == "__main__":
    main()
