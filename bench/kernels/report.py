"""Turns compare.py's CSV into the tables and the plot of docs/benchmarks/kernels.md."""

import argparse
import csv
import statistics
from collections.abc import Callable
from pathlib import Path

from matplotlib import pyplot

Row = dict[str, str]

PEERS = {"pytorch": "PyTorch", "deep_gemm": "DeepGEMM"}


def rows_of(op: str, model: str, most_m: float = float("inf")) -> Callable[[Row], bool]:
    return lambda row: row["op"] == op and row["set"] == model and int(row["m"]) <= most_m


WORK = {
    "DeepSeek-V3, FP8": rows_of("gemm_fp8", "DeepSeek-V3"),
    "DeepSeek-V3, FP8, M ≤ 128": rows_of("gemm_fp8", "DeepSeek-V3", most_m=128),
    "DeepSeek-V3, BF16": rows_of("gemm_bf16", "DeepSeek-V3"),
    "Llama-3, FP8": rows_of("gemm_fp8", "Llama-3"),
    "Llama-3, BF16": rows_of("gemm_bf16", "Llama-3"),
    "Even groups, FP8": rows_of("grouped_fp8", "even groups"),
    "Even groups, FP8, masked": rows_of("masked_fp8", "even groups"),
    "Even groups, BF16": rows_of("grouped_bf16", "even groups"),
    "Skewed groups, FP8": rows_of("grouped_fp8", "skewed groups"),
    "Skewed groups, BF16": rows_of("grouped_bf16", "skewed groups"),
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
    line(*["---"] * 5)
    for name, covers in WORK.items():
        if not (part := list(filter(covers, rows))):
            continue
        ratios = [spread(speedups(part, peer)) for peer in PEERS]
        line(
            name,
            len(part),
            *ratios,
            f"{statistics.geometric_mean(speedups(part, 'no_overlap')):.2f}",
        )
    for kind in "bf16", "fp8":
        ratios_portable = speedups(
            list(filter(rows_of(f"gemm_{kind}", "DeepSeek-V3"), rows)), "pytorch", "portable"
        )
        name = f"Portable {kind.upper()}, M = 4096"
        line(name, len(ratios_portable), spread(ratios_portable), "", "")

    print()
    line("Operator", "Groups", "M", "N", "K", "cubinet, µs", "Peer", "Peer, µs", "Ratio")
    line(*["---"] * 9)
    for row in rows:
        for ratio in speedups([row], rival(row)):
            if ratio < 0.97:
                sizes = (row[key] for key in ("op", "groups", "m", "n", "k", "cubinet"))
                line(*sizes, PEERS[rival(row)], row[rival(row)], f"{ratio:.2f}")


def plot(rows: list[Row], path: Path) -> None:
    figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    titles = {
        "FP8 GEMMs, against DeepGEMM": ("fp8", "deep_gemm"),
        "BF16 GEMMs, against PyTorch": ("bf16", "pytorch"),
    }
    for panel, (title, (kind, peer)) in zip(panels, titles.items(), strict=True):
        timed = [row for row in rows if row["op"].endswith(kind) and row[peer]]
        for dense, label, marker in (True, "dense", "o"), (False, "grouped", "x"):
            part = [row for row in timed if row["op"].startswith("gemm") == dense]
            sizes = [int(row["m"]) for row in part]
            panel.scatter(sizes, speedups(part, peer), marker=marker, label=label, s=22)
        panel.axhline(1, color="gray", linewidth=1)
        panel.set(title=title, xscale="log", xlabel="rows per group")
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
