"""Serves seeded models with vLLM, as it comes, on its other back ends, and on cubinet.

Usage: engines.py FOLDER [MODEL...]

FOLDER must be new. It gets each engine's log and caches, and results.json. All engines start at
once and share the GPU, where each takes about 7 GB. They are then timed one at a time.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

# Each engine's variables and arguments.
Setup = tuple[dict[str, str], dict[str, str]]
_BOTH: dict[str, Setup] = {"default": ({}, {}), "cubinet": ({"CUBINET_SERVE": "1"}, {})}
ENGINES: dict[str, dict[str, Setup]] = {
    "fp8": _BOTH
    | {
        "no-deep-gemm": ({"VLLM_USE_DEEP_GEMM": "0"}, {}),
        "deep-gemm": ({}, {"moe_backend": "deep_gemm"}),
        "humming": ({}, {"moe_backend": "humming"}),
    },
    "bf16": _BOTH,
    "mxfp4": _BOTH | {"humming": ({}, {"moe_backend": "humming"})},
}
_CACHES = "VLLM_CACHE_ROOT", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "HUMMING_CACHE_DIR"


class Engine:
    def __init__(self, parent: Path, model: str, name: str) -> None:
        self.model, self.name, self.folder = model, name, parent / f"{model}-{name}"
        self.folder.mkdir(parents=True)
        self.results: dict[str, Any] = {}
        variables, arguments = ENGINES[model][name]
        environment = {key: value for key, value in os.environ.items() if key != "CUBINET_SERVE"}
        environment |= {cache: str(self.folder / "caches" / cache) for cache in _CACHES}
        if name != "cubinet":
            # That loop takes minutes. The kernels that are needed compile before any is timed.
            environment["VLLM_DEEP_GEMM_WARMUP"] = "skip"
        script = Path(__file__).with_name("worker.py")
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, script, model, self.folder / "model", json.dumps(arguments)],
                env=environment | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def _answer(self) -> Any:
        assert self._process.stdout
        for line in self._process.stdout:
            if line.startswith("{"):
                return json.loads(line)
        raise RuntimeError(f"{self.model} on {self.name} failed: see {self.folder / 'log'}")

    def wait_for_start(self) -> None:
        self.results = self._answer() | {"compiled": compiled_in(self.folder), "speeds": {}}

    def measure(self) -> None:
        print(file=self._process.stdin, flush=True)
        for workload, speed in self._answer().items():
            self.results["speeds"].setdefault(workload, []).append(speed)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def compiled_in(folder: Path) -> list[str]:
    """The name of each cubin in the caches. DeepGEMM and Humming give that to its folder."""
    cubins = folder.glob("caches/**/*.cubin")
    return sorted(path.parent.name if path.stem == "kernel" else path.stem for path in cubins)


def _is_gemm(name: str) -> bool:
    words = "gemm", "matmul", "moe", "humming", "scaled_mm", "triton_tem"
    # Inductor names its pointwise kernels and reductions after their neighbours too.
    is_inductors = name.startswith(("triton_poi", "triton_red", "triton_per"))
    return not is_inductors and any(word in name.lower() for word in words)


def _row(engine: Engine, default: Engine) -> list[str]:
    ours, theirs = engine.results, default.results
    best = {workload: max(speeds) for workload, speeds in ours["speeds"].items()}
    pairs = zip(ours["log_probabilities"], theirs["log_probabilities"], strict=True)
    return [
        engine.model,
        engine.name,
        *(
            f"{speed:,.0f} ({speed / max(theirs['speeds'][key]):.2f})"
            for key, speed in best.items()
        ),
        f"{fmean(abs(a - b) for a, b in pairs):.4f}",
        f"{ours['memory'] / 2**20:,.0f}",
        f"{ours['start']:.0f}",
        f"{sum(map(_is_gemm, ours['compiled']))} of {len(ours['compiled'])}",
    ]


def report(engines: list[Engine], folder: Path) -> None:
    results = {engine.folder.name: engine.results for engine in engines}
    (folder / "results.json").write_text(json.dumps(results))
    heads = ["Model", "Engine", *engines[0].results["speeds"], "Log-probabilities' distance"]
    heads += ["Memory, MiB", "Cold start, s", "GEMMs among the compiled kernels"]
    defaults = {engine.model: engine for engine in engines if engine.name == "default"}
    rows = [_row(each, defaults[each.model]) for each in engines if each.model in defaults]
    for row in heads, ["---"] * len(heads), *rows:
        print("|", " | ".join(row), "|")
    for engine in engines:
        if engine.name == "cubinet":
            used, busiest = engine.results["spread"]["used"], engine.results["spread"]["busiest"]
            print(
                f"{engine.model}: {used:.0%} of experts used, the busiest {busiest:.1f}x the mean"
            )


def main(folder: Path, models: list[str]) -> None:
    engines = [Engine(folder, model, name) for model in models for name in ENGINES[model]]
    try:
        for engine in engines:
            engine.wait_for_start()
        for engine in engines + engines[::-1]:
            engine.measure()
    finally:
        for engine in engines:
            engine.stop()
    report(engines, folder)


if __name__ == "__main__":
    if len(sys.argv) < 2 or set(sys.argv[2:]) - ENGINES.keys() or Path(sys.argv[1]).exists():
        sys.exit(f"{__doc__}\nThe models are {', '.join(ENGINES)}.")
    main(Path(sys.argv[1]).absolute(), sys.argv[2:] or list(ENGINES))
