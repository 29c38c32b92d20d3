"""Times the likeliest Hopper plans of random shapes: the data that the cost model is fitted to.

The output is a CSV with a row for each plan. A shape's plans are together, best ranked first.
"""

import argparse
import csv
import itertools
import math
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from cubinet._check.suite.library import Ops
from timing import microseconds
from work import Case, GemmWork, built_ops

# Fields of cubinet_gemm_args, with its numbers for the type and the layout.
SHAPE = ["type", "layout", "groups", "m", "n", "k", "expected_rows"]
PLAN = ["rows", "columns", "blocks_per_sm", "blocks", "split", "paired", "swapped"]
PLAN += ["used_rows", "used_columns", "helped_parts", "microseconds"]
# A slow shape gets fewer plans: no more are timed once they add up to this.
MICROSECONDS_PER_SHAPE = 3000


def draw(chance: random.Random) -> Case:
    def between(least: int, most: int, step: int = 1) -> int:
        return round(math.exp(chance.uniform(math.log(least), math.log(most))) / step) * step

    kind = chance.choice(["bf16", "fp8"])
    if chance.random() < 0.35:
        groups = chance.choice([8, 32, 128])
        rows = between(1, 32768 // groups)
        n, k = between(1024, 6144, 256), between(512, 4096, 128)
        layout = "masked" if rows <= 64 and chance.random() < 0.3 else "grouped"
        return Case(f"{layout}_{kind}", groups, rows, n, k, chance.choice([0.01, 0.7]))
    while True:
        m = between(1, 32) if chance.random() < 0.15 else between(24, 6000)
        n, k = between(512, 32768, 64), between(512, 16384, 128)
        if n * k >= 2e6 and m * n * k <= 1.5e11:
            return Case(f"gemm_{kind}", 1, m, n, k)


def time_plans(ops: Ops, work: GemmWork, most: int) -> Iterator[list[float]]:
    """The columns of PLAN, for each."""
    spent = 0.0
    for rank in range(min(most, ops.plan(work.gemm.args)[1])):
        plan, _ = ops.plan(work.gemm.args, rank)
        if plan.implementation != "hopper" or spent > MICROSECONDS_PER_SHAPE:
            return
        taken = microseconds(work.ours(ops, rank), min(work.count, 12), 3, rest=0)
        spent += taken
        tile = [int(plan.params[f"tile.{key}"]) for key in ("rows", "columns", "blocks")]
        grid = plan.blocks, plan.split, int(plan.paired), int(plan.swapped)
        yield [*tile, *grid, *plan.used, plan.helped_parts, round(taken, 2)]


def sweep(output: Path, shapes: int, seconds: float, plans: int, seed: int) -> None:
    torch.manual_seed(seed)
    torch.cuda.set_stream(torch.cuda.Stream())
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    ops, chance = built_ops(), random.Random(seed)
    losses: list[float] = []
    deadline = time.monotonic() + seconds

    with output.open("w", newline="", buffering=1) as file:
        file.write(f"# {gpu.name}\n")
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["sms", *SHAPE, *PLAN])
        for _ in itertools.takewhile(lambda _: time.monotonic() < deadline, range(shapes)):
            work = GemmWork(draw(chance))
            timed = list(time_plans(ops, work, plans))
            if not timed:
                raise SystemExit(f"{gpu.name} runs no Hopper kernel, so there is nothing to fit.")
            shape = [getattr(work.gemm.args, field) for field in SHAPE]
            table.writerows([gpu.multi_processor_count, *shape, *plan] for plan in timed)
            losses.append(timed[0][-1] / min(plan[-1] for plan in timed))
            del work
            torch.cuda.empty_cache()
    print(
        f"{len(losses)} shapes on {gpu.name}; first choice over fastest: geometric mean "
        f"{statistics.geometric_mean(losses):.3f}, worst {max(losses):.2f}"
    )


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shapes", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no shape after this")
    parser.add_argument("--plans", type=int, default=50, help="the most to time for one shape")
    parser.add_argument("--seed", type=int, default=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    add_options(parser)
    sweep(**vars(parser.parse_args()))
