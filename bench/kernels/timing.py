"""Device time per call: the median of several replays of a CUDA graph of several calls."""

import functools
import gc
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


@functools.cache
def _first_graph() -> torch.cuda.CUDAGraph:
    """Keeps one pool of memory alive for all graphs, which saves allocating it for each."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    torch.zeros(1, device="cuda")
    graph.capture_end()
    return graph


class Graph:
    """`call(0)` to `call(count - 1)`, captured. The current stream must not be the default one."""

    def __init__(self, call: Call, count: int) -> None:
        self._graph, self._count = torch.cuda.CUDAGraph(), count
        self._graph.capture_begin(_first_graph().pool())
        gc.disable()  # collecting an earlier graph would spoil the capture
        try:
            for turn in range(count):
                call(turn)
        finally:
            self._graph.capture_end()
            gc.enable()
        (self._milliseconds,) = self._replay(1)

    def _replay(self, times: int) -> list[float]:
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(times + 1)]
        torch.cuda._sleep(HEAD_START_CYCLES)
        marks[0].record()
        for mark in marks[1:]:
            self._graph.replay()
            mark.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) for start, end in itertools.pairwise(marks)]

    def microseconds(self, replays: int, rest: float, idle: float = 3) -> float:
        """A GPU under full load soon slows to its power limit. Resting first, for `rest` seconds
        or `idle` times as long as the replays will take, gives every rival the same start.
        """
        time.sleep(max(rest, idle * replays * self._milliseconds / 1000))
        return statistics.median(self._replay(replays)) * 1000 / self._count


def microseconds(call: Call, count: int = 8, replays: int = 7, rest: float = 0.02) -> float:
    call(0)
    return Graph(call, count).microseconds(replays, rest)
