"""Checks that two launchers give the same bits, and times both on the host."""

import statistics
import time
from collections.abc import Callable

import torch

# Few enough that the driver's queue never fills, which would time the GPU instead.
CALLS = 100
ROUNDS = 31


def compare(out: torch.Tensor, own: Callable[[], object], packed: Callable[[], object]) -> None:
    """Both write `out`."""
    out.fill_(float("nan"))
    own()
    expected = out.clone()
    out.fill_(float("nan"))
    packed()
    torch.testing.assert_close(out, expected, rtol=0, atol=0)

    times: dict[Callable[[], object], list[float]] = {own: [], packed: []}
    for _ in range(ROUNDS):
        for launch, taken in times.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                launch()
            taken.append((time.perf_counter() - start) / CALLS * 1e6)
    before, after = map(statistics.median, times.values())
    print(f"The results are equal. Host time: own launcher {before:.1f} us, cubinet {after:.1f} us")
