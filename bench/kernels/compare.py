"""Times the GEMMs beside PyTorch and, if it is installed, DeepGEMM. Writes a CSV."""

import argparse
import csv
import importlib.util
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from cubinet._check.suite import abi
from cubinet._check.suite.library import Ops
from models import model_cases
from timing import Graph
from work import Case, GemmWork, built_ops

COLUMNS = ["cubinet", "no_overlap", "portable", "pytorch", "deep_gemm"]


def import_deep_gemm() -> Any:
    alone = importlib.util.find_spec("deep_gemm") is not None
    module = importlib.import_module("deep_gemm" if alone else "vllm.third_party.deep_gemm")
    module.set_pdl(True)  # as vLLM does
    return module


def compile_deep_gemm(case: Case) -> None:
    if call := GemmWork(case).deep_gemm(import_deep_gemm()):
        call(0)
    torch.cuda.empty_cache()


def measure(case: Case, ops: Ops, deep_gemm: Any) -> dict[str, float]:
    torch.manual_seed(0)
    work = GemmWork(case)
    rivals = {
        "cubinet": (work.ours(ops), 0),
        "no_overlap": (work.ours(ops), abi.NO_OVERLAP),
        "pytorch": (work.pytorch(), 0),
        "deep_gemm": (deep_gemm and work.deep_gemm(deep_gemm), 0),
    }
    if case.op.startswith("gemm") and case.m == 4096:
        rivals["portable"] = work.ours(ops), abi.PORTABLE
    # A call of many microseconds needs few repeats to hide the gaps between replays.
    count = 3 if case.groups * case.m * case.n * case.k > 5e10 else work.count
    graphs = {}
    for name, (call, flags) in rivals.items():
        if call:
            ops.flags = flags
            call(0)
            graphs[name] = Graph(call, count)
    # Once in each order, keeping each rival's better time, since the first to run is disturbed.
    times: dict[str, float] = {}
    for name in [*graphs, *reversed(graphs)]:
        times[name] = min(times.get(name, math.inf), graphs[name].microseconds(5, 0.003, idle=2))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", default="", help="time only operators whose name has this")
    parser.add_argument("--deep-gemm", action="store_true", help="time DeepGEMM's FP8 too")
    parser.add_argument(
        "--compile", type=int, metavar="PROCESSES", help="only fill DeepGEMM's cache of kernels"
    )
    arguments = parser.parse_args()
    torch.cuda.set_stream(torch.cuda.Stream())
    ops, card = built_ops(), torch.cuda.get_device_name()
    sets = model_cases()
    cases = [(name, case) for name in sets for case in sets[name] if arguments.only in case.op]
    if arguments.compile:
        fp8 = [case for _, case in cases if case.op.endswith("_fp8")]
        with ProcessPoolExecutor(arguments.compile, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(compile_deep_gemm, fp8))
        return

    deep_gemm = import_deep_gemm() if arguments.deep_gemm else None
    with arguments.output.open("w", newline="", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["card", "set", *Case._fields, *COLUMNS])
        for name, case in cases:
            times = measure(case, ops, deep_gemm)
            figures = [f"{time:.2f}" if (time := times.get(key)) else "" for key in COLUMNS]
            table.writerow([card, name, *case, *figures])
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
