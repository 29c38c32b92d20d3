"""Times whole MoE layers beside vLLM's back ends and FlashInfer's `colonels`. Writes a CSV."""

import argparse
import contextlib
import csv
import functools
import gc
import multiprocessing
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from experts import (
    FORMATS,
    FP8,
    GPT_OSS_LIMIT,
    MODELS,
    Batch,
    Experts,
    floor_microseconds,
    has_fp8_rows,
    last_row,
    random_experts,
    routed_batches,
)
from timing import Graph
from torch import Tensor

# Given a batch, a layer returns the call that is timed.
Layer = Callable[[Batch], Callable[[], Tensor]]
Row = dict[str, str]

TOKENS = [1, 2, 8, 32, 128, 512, 2048, 8192, 16384]
BANDS = {"1 to 8": range(1, 9), "32 to 512": range(32, 513), "2,048 to 16,384": range(2048, 16385)}
_FOUR_BITS = ["mxfp4", "mxfp4_fp8", "int4"]
# What --floor measures: formats, and one of BANDS.
FLOOR_BANDS = {
    "FP8, 2,048 tokens and more": (["fp8"], "2,048 to 16,384"),
    "4 bits with FP8 rows, 2,048 tokens and more": (["mxfp4_fp8"], "2,048 to 16,384"),
    "FP8, 1 to 8 tokens": (["fp8"], "1 to 8"),
    "4 bits, 1 to 8 tokens": (_FOUR_BITS, "1 to 8"),
    "4 bits, 32 to 512 tokens": (_FOUR_BITS, "32 to 512"),
}
# The formats that each can run on Hopper. There, vLLM refuses Marlin with FP8 rows.
_HUMMING = [format for format in FORMATS if format not in ("bf16", "fp8_block64", "fp8_block32")]
PEERS = {
    "triton": ["bf16", "fp8", "fp8_tensor", "fp8_block64", "fp8_block32"],
    "humming": _HUMMING,
    "humming_grouped": _HUMMING,
    "marlin": ["mxfp4", "int4", "nvfp4", "mxfp8"],
    "colonels": ["bf16", "fp8"],
}
# The last is no whole layer, and so no peer: it bounds what a faster sort could gain.
RIVALS = {"cubinet": FORMATS, **PEERS, "colonels_presorted": PEERS["colonels"]}
# Sorting the rows costs this peer several more launches, so it is only tried on many tokens.
FEWEST_TOKENS = {"humming_grouped": 2048}


def cubinet_layer(experts: Experts) -> Layer:
    import cubinet.torch as ops

    model, format, gate_up, down = experts
    options: dict[str, Any] = {"gating": "interleaved" if model.gpt_oss else "stacked"}
    if model.gpt_oss:
        options |= {"activation": "gpt_oss", "limit": GPT_OSS_LIMIT}
        options |= {"gate_up_bias": gate_up.bias, "down_bias": down.bias}
    rows = FP8 if has_fp8_rows(format) else torch.bfloat16
    packers: dict[str, Callable[..., Any]] = {
        "int4": ops.pack_int4,
        "mxfp4": ops.pack_mxfp4,
        "mxfp8": ops.pack_mxfp8,
        "nvfp4": functools.partial(ops.pack_nvfp4, checkpoint="modelopt"),
    }
    arrays: list[Any] = [gate_up.values, down.values, gate_up.scales, down.scales]
    if pack := packers.get(format.removesuffix("_fp8")):
        arrays = []
        for (values, scales, _, factors), gating in (gate_up, options["gating"]), (down, "none"):
            more = [] if factors is None else [factors]
            arrays.append(pack(values, scales, *more, gating=gating, rows=rows))
    return lambda batch: lambda: ops.moe(batch.x, batch.ids, batch.weights, *arrays, **options)


def layer_of(rival: str, experts: Experts, tokens: Sequence[int]) -> Layer:
    if rival == "cubinet":
        return cubinet_layer(experts)
    if rival.startswith("colonels"):
        from colonels import colonels_layer

        return colonels_layer(experts, sorts=rival == "colonels")
    from peers import vllm_layer  # not before, since cubinet alone needs no vLLM

    return vllm_layer(rival, experts, tokens)


def tokens_of(rival: str, format: str, tokens: Sequence[int]) -> list[int]:
    fewest = FEWEST_TOKENS.get(rival, 0)
    return [count for count in tokens if count >= fewest and format in RIVALS[rival]]


@contextlib.contextmanager
def going_on(*what: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}:{place.lineno}"
        print("left out:", *what, f"({where}) {error!r:.400}", file=sys.stderr)


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def compile_peer(name: str, format: str, peer: str, tokens: list[int]) -> None:
    with going_on(name, format, peer), torch.no_grad():
        layer = layer_of(peer, random_experts(MODELS[name], format), tokens)
        torch.cuda.empty_cache()
        for count in sorted(tokens, reverse=True):
            layer(routed_batches(MODELS[name], count, 1)[0])()
        del layer
    release_memory()


def require_close(result: Tensor, wanted: Tensor, format: str, what: str) -> None:
    error = float((result - wanted).norm(dtype=torch.float32) / wanted.norm(dtype=torch.float32))
    if not error < (0.12 if has_fp8_rows(format) else 0.025):
        raise ArithmeticError(f"its result differs from {what} by {error:.3f}")


def measure(name: str, experts: Experts, layers: dict[str, Layer], tokens: int) -> dict[str, float]:
    turns, replays = (16, 5) if tokens <= 8 else (8, 5) if tokens <= 512 else (2, 3)
    batches = routed_batches(experts.model, tokens, turns)
    reference, first = last_row(experts, batches[0]), None
    calls = {}
    for rival, layer in layers.items():
        with going_on(name, experts.format, tokens, rival):
            bound = [layer(batch) for batch in batches]
            result = bound[0]()
            require_close(result[-1], reference, experts.format, "the reference")
            first = first or (result.clone(), f"{rival}'s")
            require_close(result, first[0], experts.format, first[1])
            calls[rival] = bound
    # Only now, since a peer's first call may move the workspace that vLLM's layers share.
    graphs = {}
    for rival, bound in calls.items():
        with going_on(name, experts.format, tokens, rival):
            graphs[rival] = Graph(lambda turn, bound=bound: bound[turn](), turns)  # type: ignore[misc]
    # Once in each order, keeping each rival's better time, since the first to run is disturbed.
    # That is a matter of a few percent, so a peer that is far behind another runs only once.
    times = {rival: graph.microseconds(replays, 0, idle=1) for rival, graph in graphs.items()}
    best = min((times[peer] for peer in PEERS if peer in times), default=0)
    for rival in reversed(graphs):
        if rival not in PEERS or times[rival] < 1.2 * best:
            times[rival] = min(times[rival], graphs[rival].microseconds(replays, 0, idle=1))
    return times | {"floor": floor_microseconds(experts, batches, torch.cuda.get_device_name())}


def measure_model(name: str, format: str, rivals: list[str], tokens: list[int]) -> Iterator[Row]:
    experts, layers = random_experts(MODELS[name], format), {}
    for rival in rivals:
        if counts := tokens_of(rival, format, tokens):
            with going_on(name, format, rival):
                layers[rival] = layer_of(rival, experts, counts)
    for count in tokens:
        able = {rival: each for rival, each in layers.items() if tokens_of(rival, format, [count])}
        times = {key: f"{time:.2f}" for key, time in measure(name, experts, able, count).items()}
        case = {"model": name, "format": format, "tokens": str(count)}
        yield {"card": torch.cuda.get_device_name(), **case, **times}


def print_summary(rows: list[Row]) -> None:
    def line(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|")

    def mean(values: list[float]) -> str:
        return f"{statistics.geometric_mean(values):.2f}" if values else ""

    def best_peer(row: Row) -> float:
        return min((float(row[peer]) for peer in PEERS if row.get(peer)), default=0)

    titles = "Best peer / cubinet", "Worst", "cubinet / floor", "Best peer / floor"
    line("Format", "Tokens", "Cases", *titles)
    line(*["---"] * 7)
    for format in FORMATS:
        for band, counts in BANDS.items():
            part = [row for row in rows if row["format"] == format and int(row["tokens"]) in counts]
            ours = [row for row in part if row.get("cubinet")]
            ratios = {
                f"{row['model']}, {row['tokens']}": best_peer(row) / float(row["cubinet"])
                for row in ours
                if best_peer(row)
            }
            worst = min(ratios, key=ratios.__getitem__, default="")
            if part:
                line(
                    format,
                    band,
                    f"{len(ratios)} of {len(part)}" if 0 < len(ratios) < len(part) else len(part),
                    mean(list(ratios.values())),
                    worst and f"{ratios[worst]:.2f} ({worst})",
                    mean([float(row["cubinet"]) / float(row["floor"]) for row in ours]),
                    mean([best_peer(row) / float(row["floor"]) for row in part if best_peer(row)]),
                )


def floor_tokens(format: str, tokens: Sequence[int]) -> list[int]:
    bands = [BANDS[band] for formats, band in FLOOR_BANDS.values() if format in formats]
    return [count for count in tokens if any(count in band for band in bands)]


def print_floor_summary(rows: list[Row]) -> None:
    print("| Band | Cases | cubinet / floor | Worst |\n| --- | --- | --- | --- |")
    for title, (formats, band) in FLOOR_BANDS.items():
        ratios = [
            float(row["cubinet"]) / float(row["floor"])
            for row in rows
            if row.get("cubinet") and row["format"] in formats and int(row["tokens"]) in BANDS[band]
        ]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"| {title} | {len(ratios)} | {mean:.2f} | {max(ratios):.2f} |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default="layers.csv")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--tokens", nargs="+", type=int, default=TOKENS)
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument(
        "--floor",
        action="store_true",
        help="time only cubinet, which needs no vLLM, and summarise five bands against the floor",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--compile",
        type=int,
        metavar="PROCESSES",
        help="only fill the peers' caches of kernels; a process takes up to 12 GB of the GPU",
    )
    instead.add_argument("--report", action="store_true", help="only summarise earlier results")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.floor:
        arguments.rivals = ["cubinet"]
        arguments.formats = [each for each in arguments.formats if floor_tokens(each, TOKENS)]
    cases = [
        (name, format)
        for name in arguments.models
        for format in arguments.formats
        if MODELS[name].exists_in(format)
        and any(format in RIVALS[rival] for rival in arguments.rivals)
    ]
    if arguments.compile:
        with ProcessPoolExecutor(arguments.compile, multiprocessing.get_context("spawn")) as pool:
            jobs = [
                pool.submit(compile_peer, name, format, peer, tokens)
                for name, format in cases
                for peer in arguments.rivals
                if peer in PEERS and (tokens := tokens_of(peer, format, arguments.tokens))
            ]
            for job in jobs:
                job.result()
        return
    if not arguments.report:
        torch.cuda.set_stream(torch.cuda.Stream())
        with arguments.results.open("w", newline="", buffering=1) as file, torch.no_grad():
            columns = ["card", "model", "format", "tokens", "floor", *RIVALS]
            table = csv.DictWriter(file, columns, lineterminator="\n")
            table.writeheader()
            for name, format in cases:
                tokens = arguments.tokens
                if arguments.floor:
                    tokens = floor_tokens(format, tokens)
                with going_on(name, format):
                    table.writerows(measure_model(name, format, arguments.rivals, tokens))
                release_memory()
                gc.freeze()  # what is left stays, and looking through vLLM's modules is slow
    with arguments.results.open() as file:
        (print_floor_summary if arguments.floor else print_summary)(list(csv.DictReader(file)))


if __name__ == "__main__":
    main()
