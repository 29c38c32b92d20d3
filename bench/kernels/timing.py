"""Device time per call: the median of 7 replays of a CUDA graph of 8 or more calls."""

import itertools
import statistics
import time
from collections.abc import Callable

import torch

Call = Callable[[int], object]

# Dense weights take turns among enough copies to stay out of L2.
ROTATED_BYTES = 256 << 20

# The host queues every replay meanwhile, so that its own delays are not timed.
HEAD_START_CYCLES = 2_000_000


def copies_of(weights: torch.Tensor) -> list[torch.Tensor]:
    return [weights.clone() for _ in range(max(2, -(-ROTATED_BYTES // weights.nbytes)))]


def microseconds(call: Call, count: int = 8, replays: int = 7, rest: float = 0.02) -> float:
    """Times `call(0)` to `call(count - 1)`. The current stream must not be the default one.

    A GPU under full load soon slows to its power limit. Resting first, for `rest` seconds or
    three times as long as the replays will take, gives every rival the same start.
    """
    call(0)
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for turn in range(count):
        call(turn)
    graph.capture_end()

    def replay(times: int) -> list[float]:
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(times + 1)]
        torch.cuda._sleep(HEAD_START_CYCLES)
        marks[0].record()
        for mark in marks[1:]:
            graph.replay()
            mark.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) for start, end in itertools.pairwise(marks)]

    time.sleep(max(rest, 3 * replays * replay(1)[0] / 1000))
    return statistics.median(replay(replays)) * 1000 / count
