"""Serves seeded models with vLLM, as it comes, on its other back ends, and on cubinet.

All engines start at once and share the GPU, where each takes about 7 GB. They are then timed one at
a time. Last, the FP8 model starts again: on stock vLLM with warm caches, and from a recording.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from statistics import fmean
from typing import Any

# Each engine's variables and arguments.
Setup = tuple[dict[str, str], dict[str, str]]
_BOTH: dict[str, Setup] = {"default": ({}, {}), "cubinet": ({"CUBINET_SERVE": "1"}, {})}
ENGINES: dict[str, dict[str, Setup]] = {
    "fp8": _BOTH
    | {"no-deep-gemm": ({"VLLM_USE_DEEP_GEMM": "0"}, {}), "recorded": _BOTH["cubinet"]}
    | {name.replace("_", "-"): ({}, {"moe_backend": name}) for name in ("deep_gemm", "humming")},
    "bf16": _BOTH,
    "mxfp4": _BOTH | {name: ({}, {"moe_backend": name}) for name in ("humming", "marlin")},
}
_CACHES = "VLLM_CACHE_ROOT", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "HUMMING_CACHE_DIR"
_CUBINET = sys.executable, "-m", "cubinet"


class Engine:
    def __init__(self, parent: Path, model: str, name: str) -> None:
        self.model, self.name, self.folder = model, name, parent / f"{model}-{name}"
        self.folder.mkdir(parents=True)
        self.results: dict[str, Any] = {}

    def _launch(self, log: str, prefix: Sequence[str | Path]) -> None:
        variables, arguments = ENGINES[self.model][self.name]
        environment = {key: value for key, value in os.environ.items() if key != "CUBINET_SERVE"}
        if not prefix:
            environment |= {cache: str(self.folder / "caches" / cache) for cache in _CACHES}
        if "CUBINET_SERVE" not in variables:
            # That loop takes minutes. The kernels that are needed compile before any is timed.
            environment["VLLM_DEEP_GEMM_WARMUP"] = "skip"
        script = Path(__file__).with_name("worker.py")
        worker = sys.executable, script, self.model, self.folder / "model", json.dumps(arguments)
        with (self.folder / log).open("w") as file:
            self._process = subprocess.Popen(
                [*prefix, *worker],
                env=environment | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                text=True,
                process_group=0,
            )

    def _answer(self) -> Any:
        """It is empty if the engine has ended."""
        assert self._process.stdout
        for line in self._process.stdout:
            if line.startswith("{"):
                return json.loads(line)
        print(f"{self.model} on {self.name} is left out: see {self.folder}", file=sys.stderr)
        return {}

    def start(self) -> None:
        recorder = *_CUBINET, "record", "-o", self.folder / "recording.cubinet", "--"
        self._launch("cold.log", recorder if self.name == "recorded" else ())
        if startup := self._answer():
            self.results = startup | {"compiled": compiled_in(self.folder), "speeds": {}}
        if self.name == "recorded":
            self._process.communicate()

    def measure(self) -> None:
        if self._process.poll() is None:
            print(file=self._process.stdin, flush=True)
            for workload, speed in self._answer().items():
                self.results["speeds"].setdefault(workload, []).append(speed)

    def start_again(self) -> None:
        replayer = *_CUBINET, "run", self.folder / "recording.cubinet", "--"
        self._launch("warm.log", replayer if self.name == "recorded" else ())
        if startup := self._answer():
            self._process.communicate()
            misses = (self.folder / "warm.log").read_text().count("cubinet: miss:")
            self.results |= {"second_start": startup["start"], "misses": misses}

    def stop(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)  # its compilers too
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


def report(engines: list[Engine]) -> None:
    timed = [each for each in engines if each.results["speeds"]]
    if not timed:
        sys.exit("No engine was timed. Their logs say why.")
    heads = ["Model", "Engine", *timed[0].results["speeds"], "Log-probabilities' distance"]
    heads += ["Memory, MiB", "Cold start, s", "GEMMs among the compiled kernels"]
    defaults = {engine.model: engine for engine in timed if engine.name == "default"}
    rows = [_row(each, defaults[each.model]) for each in timed if each.model in defaults]
    for row in heads, ["---"] * len(heads), *rows:
        print("|", " | ".join(row), "|")
    for engine in timed:
        if engine.name == "cubinet":
            used, busiest = engine.results["spread"]["used"], engine.results["spread"]["busiest"]
            print(
                f"{engine.model}: {used:.0%} of experts used, the busiest {busiest:.1f}x the mean"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one, for logs, caches and results.json")
    parser.add_argument("--models", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--without", nargs="+", default=[], help="engines, such as fp8-humming")
    parser.add_argument("--wait", type=float, help="seconds before a slow engine is left out")
    given = parser.parse_args()
    if given.folder.exists():
        parser.error(f"{given.folder} exists, so its caches may be warm. Name a new folder.")
    folder = given.folder.absolute()
    engines = [
        Engine(folder, model, name)
        for model in given.models
        for name in ENGINES[model]
        if f"{model}-{name}" not in given.without
    ]

    def save() -> None:
        results = {engine.folder.name: engine.results for engine in engines}
        (folder / "results.json").write_text(json.dumps(results))

    with ThreadPoolExecutor(len(engines)) as pool:
        try:
            starts = {pool.submit(engine.start): engine for engine in engines}
            for late in wait(starts, given.wait).not_done:
                starts[late].stop()
            started = [engine for engine in engines if engine.results]
            for engine in started + started[::-1]:
                engine.measure()
        finally:
            for engine in engines:
                engine.stop()
            save()
        report(started)
        recorded = any(each.name == "recorded" for each in started)
        warmed = ("default", "no-deep-gemm", "recorded") if recorded else ()
        again = [each for each in started if each.model == "fp8" and each.name in warmed]
        list(pool.map(Engine.start_again, again))
    save()
    for engine in again:
        if seconds := engine.results.get("second_start"):
            print(
                f"{engine.name} starts again in {seconds:.1f} s; {engine.results['misses']} misses"
            )


if __name__ == "__main__":
    main()
