"""Times a server from exec to its first token: cold, warm, and from a recording on another machine.

Run it as root on a Hopper GPU, with cubinet and vLLM or SGLang installed. Logs and results stay in
the work folder, so the stages may be run one at a time:

  record   starts cold under `cubinet record`; run again, it adds to the recording
  prime    starts the stock server, which fills its own caches
  warm     starts the stock server again
  eager    starts the stock server with no CUDA graphs, as a yardstick for the results
  replay   starts from the recording alone, with no bytecode of Python's
  without-NAME  does the same without that shortcut
  wheel    starts the plain command, with the recording's wheel installed
  learn    starts cold, and learns into the store
  fleet    starts from the store alone

Stages that are joined by "+" run at the same time, and so meet the same load. Words after "--" go
to the server.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from compiler_count import CompilerCount

sys.path += [str(Path(__file__).parents[2] / each) for each in ("bench/serving", "tests/support")]
from elsewhere import Elsewhere  # noqa: E402
from first_minute import first_minute  # noqa: E402
from servers import Node, Scores, Server, at_home, distances, model_folder  # noqa: E402

# The framework, the model and the parallelism.
SCENARIOS = {
    "vllm": ("vllm", "fp8-48", ""),
    "vllm-four-layers": ("vllm", "fp8-4", ""),
    "vllm-dense": ("vllm", "dense", ""),
    "vllm-two-ranks": ("vllm", "dense", "tensor"),
    "vllm-linear-attention": ("vllm", "linear-attention", ""),
    "sglang": ("sglang", "fp8-4", ""),
}
_NOISE = 0.02  # what log-probabilities may differ by, if no eager start gives a yardstick
CUBINET = [sys.executable, "-m", "cubinet"]


def drop_from_file_cache(folders: list[Path]) -> None:
    os.sync()
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def distance(run: dict[str, Any], cold: dict[str, Any], key: str = "scores") -> float:
    """The mean difference of the log-probabilities, in the prompts or after them."""
    if key not in run or "scores" not in cold:
        return float("inf")
    return max(distances([Scores(*x) for x in run[key]], [Scores(*x) for x in cold["scores"]]))


class Trial:
    def __init__(self, given: argparse.Namespace, more: list[str]) -> None:
        self.given = given
        self.framework, model, self.parallelism = SCENARIOS[given.scenario]
        self.model, self.more = model_folder(given.work, model), more
        if model == "linear-attention":  # each of vLLM's 1,024 sequences needs a state there
            self.more = [f"--kv-cache-memory-bytes={4 << 30}", *more]
        self.folder: Path = given.work / given.scenario
        self.recorder = [given.recorder] if given.recorder else CUBINET
        self.archive, self.home = self.folder / "model.cubinet", self.folder / "home"
        self.stock_home: Path = given.work / self.framework / "stock"
        self.store: str = given.store or f"{self.folder}/store"
        self.folder.mkdir(exist_ok=True)

    def _start(self, stage: str, home: Path, wrap: Callable[[Node, int], Node]) -> None:
        label = f"{stage}-{len(self.results(stage))}"
        settings = self.more, at_home(home), self.parallelism, self.given.whole_gpu
        server = Server(self.framework, self.model, *settings)
        result: dict[str, Any] = {}
        if self.given.empty_file_cache:
            sites = [Path(path) for path in sys.path if any(Path(path).glob("*.dist-info"))]
            drop_from_file_cache([self.model, self.folder, self.stock_home, *sites])
        began = time.perf_counter()
        server.launch(self.folder / label, wrap)
        count = CompilerCount([process.pid for process in server.processes])
        try:
            server.wait_until_it_answers("v1/models")
            server.generate(list(range(16)), 1)
            result["seconds"] = round(time.perf_counter() - began, 1)
            server.wait_until_it_answers("health")
            result["scores"] = server.scores()
            if self.given.first_minute and label in ("record-0", "warm-0", "replay-0"):
                result |= first_minute(server, waits=stage == "replay")
        except (OSError, RuntimeError) as error:
            result["error"] = str(error)
        finally:
            result["statuses"] = server.stop()
        result |= {"compilers": count.finish(), "misses": server.log().count("cubinet: miss:")}
        for tokens in re.findall(r"KV cache size: ([\d,]+) tokens", server.log())[-1:]:
            result["KV cache"] = tokens
        (self.folder / f"{label}.json").write_text(json.dumps(result))
        shown = {key: value for key, value in result.items() if "scores" not in key}
        print(self.folder.name, label, shown, flush=True)

    def results(self, stage: str) -> list[dict[str, Any]]:
        files = sorted(self.folder.glob(f"{stage}-*.json"))
        return [json.loads(file.read_text()) for file in files]

    def record(self) -> None:
        def wrap(node: Node, rank: int) -> Node:
            output = f"{self.folder}/{rank}.cubinet"
            base = ["--base", output] if Path(output).exists() else []
            words = [*self.recorder, "record", "-o", output, *base, "--", *node.words]
            return Node(words, node.variables)

        self._start("record", self.home, wrap)

    def prime(self) -> None:
        self._start("prime", self.stock_home, lambda node, _: node)

    def warm(self) -> None:
        self._start("warm", self.stock_home, lambda node, _: node)

    def eager(self) -> None:
        self._start(
            "eager",
            self.stock_home,
            lambda node, _: Node([*node.words, "--enforce-eager"], node.variables),
        )

    def _elsewhere(self, words: list[str], variables: dict[str, str]) -> Node:
        disk = self.folder / f"m{time.monotonic_ns() % 10**9}"
        machine = Elsewhere(disk, [self.home])
        no_bytecode = {"PYTHONPYCACHEPREFIX": str(machine.temporary)}
        return Node(machine.command(words), machine.environment(variables) | no_bytecode)

    def replay(self, stage: str = "replay") -> None:
        disabled = {"CUBINET_DISABLE": stage.partition("without-")[2]}

        def wrap(node: Node, rank: int) -> Node:
            run = [*CUBINET, "run", f"{self.folder}/{rank}.cubinet", "--strict", "--explain", "--"]
            return self._elsewhere(run + node.words, node.variables | disabled)

        self._start(stage, self.home, wrap)

    def run(self, stage: str) -> None:
        if stage.startswith("without-"):
            self.replay(stage)
        else:
            getattr(self, stage)()

    def wheel(self) -> None:
        ranks = sorted(self.folder.glob("?.cubinet"))
        subprocess.run([*self.recorder, "merge", *ranks, "-o", self.archive], check=True)
        packing = [sys.executable, "-m", "cubinet._packaging.command", str(self.archive), "-o"]
        built = subprocess.check_output([*packing, self.folder], text=True)
        with zipfile.ZipFile(built.strip()) as wheel:
            wheel.extractall(self.folder / "site")
        sites = filter(None, [os.environ.get("PYTHONPATH"), f"{self.folder}/site"])
        installed = {"PYTHONPATH": os.pathsep.join(sites), "CUBINET_REPLAY": "strict"}
        self._start(
            "wheel",
            self.home,
            lambda node, _: self._elsewhere(node.words, node.variables | installed),
        )

    def learn(self) -> None:
        run = [*CUBINET, "run", self.store, "--learn", self.store, "--"]
        self._start("learn", self.home, lambda node, _: Node(run + node.words, node.variables))

    def fleet(self) -> None:
        run = [*CUBINET, "run", self.store, "--strict", "--metrics=/dev/stderr", "--"]
        self._start(
            "fleet", self.home, lambda node, _: self._elsewhere(run + node.words, node.variables)
        )

    def report(self) -> bool:
        """Prints a table. False if a start from the recording compiled, or gave other results."""
        colds = self.results("record") + self.results("learn")
        if not colds:
            return True
        cold = colds[0]
        if (recording := self.folder / "0.cubinet").exists():
            print(f"\n{self.folder.name}: the recording has {recording.stat().st_size} bytes")
        print("| Start | First token | Each | Compilers | Misses | From the cold scores |")
        is_right = True
        allowed = max((distance(run, cold) for run in self.results("eager")), default=_NOISE)
        without = sorted({file.stem[:-2] for file in self.folder.glob("without-*-0.json")})
        for stage in "record", "learn", "warm", "eager", "replay", *without, "wheel", "fleet":
            if not (runs := self.results(stage)):
                continue
            times = [run.get("seconds", float("nan")) for run in runs]
            compilers, misses = (max(run[key] for run in runs) for key in ("compilers", "misses"))
            far = max(distance(run, cold) for run in runs)
            cells = stage, f"{statistics.median(times)} s", times, compilers, misses, f"{far:.4f}"
            print("|", " | ".join(map(str, cells)), "|")
            if stage in ("replay", "wheel", "fleet"):
                is_right &= far <= allowed and compilers == misses == 0
        pair = [run for stage in ("warm", "replay") for run in self.results(stage)[:1]]
        if len(pair) == 2 and all("batches" in run for run in pair):
            warm, replay = pair
            delay = max(map(float.__sub__, replay["batches"], warm["batches"]))
            ratios = [f"{a / b:.2f}" for a, b in zip(replay["speeds"], warm["speeds"], strict=True)]
            print(f"In the first minute, a batch took at most {delay:.2f} s longer than warm.")
            print(f"Then the speeds were {', '.join(ratios)} of warm, and the scores", end=" ")
            print(f"{distance(replay, cold, 'late scores'):.4f} from the cold ones.")
        return is_right


def main() -> None:
    plain = argparse.RawTextHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=plain)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("work", type=Path, help="a short absolute path, such as /tmp/start")
    parser.add_argument("--stages", nargs="+", default=["record+prime", *["warm+replay"] * 3])
    parser.add_argument("--whole-gpu", action="store_true", help="let vLLM size its KV cache")
    parser.add_argument("--first-minute", action="store_true", help="watch vLLM serve, once")
    parser.add_argument("--empty-file-cache", action="store_true", help="before each start")
    parser.add_argument("--recorder", help="another cubinet command, such as an earlier release")
    parser.add_argument("--store", help="a folder or an s3:// prefix. Default: in the work folder")
    words = sys.argv[1:] + ["--"]
    given = parser.parse_args(words[: words.index("--")])
    if given.whole_gpu and (SCENARIOS[given.scenario][2] or "+" in "".join(given.stages)):
        parser.error("only one rank and one stage at a time can have the whole GPU")
    trial = Trial(given, words[words.index("--") + 1 : -1])
    for stages in given.stages:
        with ThreadPoolExecutor() as pool:
            for job in [pool.submit(trial.run, name) for name in stages.split("+")]:
                job.result()
    sys.exit(0 if trial.report() else 1)


if __name__ == "__main__":
    main()
