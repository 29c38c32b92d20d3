"""Turns compare.py's CSV into the tables and the plot of docs/kernel-benchmarks.md."""

import argparse
import csv
import statistics
from collections.abc import Callable
from pathlib import Path

from matplotlib import pyplot

Row = dict[str, str]

PEERS = {
    "pytorch": "PyTorch",
    "deep_gemm": "DeepGEMM",
    "deep_gemm_recorded": "DeepGEMM, recorded",
}


def rows_of(*ops: str, listed: bool = True, most_m: float = float("inf")) -> Callable[[Row], bool]:
    return lambda row: (
        row["op"].startswith(ops) and (row["set"] == "listed") == listed and int(row["m"]) <= most_m
    )


WORK = {
    "dense FP8": rows_of("gemm_fp8"),
    "dense FP8, M ≤ 128": rows_of("gemm_fp8", most_m=128),
    "dense BF16": rows_of("gemm_bf16"),
    "grouped FP8": rows_of("grouped_fp8"),
    "masked FP8": rows_of("masked_fp8"),
    "grouped BF16": rows_of("grouped_bf16"),
    "BF16 MoE layer": rows_of("moe"),
    "other models: dense FP8": rows_of("gemm_fp8", listed=False),
    "other models: dense BF16": rows_of("gemm_bf16", listed=False),
    "other models: grouped FP8": rows_of("grouped_fp8", listed=False),
    "other models: grouped BF16": rows_of("grouped_bf16", listed=False),
    "other models: BF16 MoE layer": rows_of("moe", listed=False),
}


def speedups(rows: list[Row], peer: str, ours: str = "cubinet") -> list[float]:
    return [float(row[peer]) / float(row[ours]) for row in rows if row[peer] and row[ours]]


def spread(values: list[float]) -> str:
    if not values:
        return ""
    return f"{statistics.geometric_mean(values):.2f} ({min(values):.2f}–{max(values):.2f})"


def rival(row: Row) -> str:
    """The peer that was timed in the same run: DeepGEMM for FP8, where it ran."""
    return "deep_gemm" if row["deep_gemm"] else "pytorch"


def print_tables(rows: list[Row]) -> None:
    def line(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|")

    line("Work", "Shapes", *PEERS.values(), "Gain from overlap")
    line(*["---"] * 6)
    for name, covers in WORK.items():
        part = list(filter(covers, rows))
        ratios = [spread(speedups(part, peer)) for peer in PEERS]
        line(
            name,
            len(part),
            *ratios,
            f"{statistics.geometric_mean(speedups(part, 'no_overlap')):.2f}",
        )
    for kind in "bf16", "fp8":
        ratios_portable = speedups(
            list(filter(rows_of(f"gemm_{kind}"), rows)), "pytorch", "portable"
        )
        line(
            f"portable {kind.upper()}, M = 4096",
            len(ratios_portable),
            spread(ratios_portable),
            "",
            "",
            "",
        )

    print()
    line("Operator", "Groups", "M", "N", "K", "cubinet, µs", "Peer", "Peer, µs", "Ratio")
    line(*["---"] * 9)
    for row in rows:
        for ratio in speedups([row], rival(row)):
            if ratio < 0.95:
                sizes = (row[key] for key in ("op", "groups", "m", "n", "k", "cubinet"))
                line(*sizes, PEERS[rival(row)], row[rival(row)], f"{ratio:.2f}")


def plot(rows: list[Row], path: Path) -> None:
    figure, panels = pyplot.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
    titles = {
        "FP8 GEMMs, against DeepGEMM": (("gemm_fp8", "grouped_fp8", "masked_fp8"), "deep_gemm"),
        "BF16 GEMMs, against PyTorch": (("gemm_bf16", "grouped_bf16"), "pytorch"),
        "BF16 MoE layer, against transformers": (("moe",), "pytorch"),
    }
    for panel, (title, (ops, peer)) in zip(panels, titles.items(), strict=True):
        for listed, label, marker in (True, "listed shapes", "o"), (False, "other models", "x"):
            part = [row for row in filter(rows_of(*ops, listed=listed), rows) if row[peer]]
            sizes = [int(row["m"]) for row in part]
            panel.scatter(sizes, speedups(part, peer), marker=marker, label=label, s=22)
        panel.axhline(1, color="gray", linewidth=1)
        panel.set(
            title=title, xscale="log", xlabel="tokens" if ops == ("moe",) else "rows per group"
        )
    panels[0].set_ylabel(f"peer's time / cubinet's\n{rows[0]['card']}")
    panels[0].legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    with arguments.results.open() as file:
        rows = list(csv.DictReader(file))
    print_tables(rows)
    plot(rows, arguments.picture)


if __name__ == "__main__":
    main()
