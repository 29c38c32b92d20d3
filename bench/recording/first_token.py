"""Times a server from exec to its first token: cold, warm, and from a recording on another machine.

Run it as root on a Hopper GPU, with cubinet and vLLM or SGLang installed. Logs and results stay in
the work folder, so the stages may be run one at a time:

  record   starts cold under `cubinet record`, and keeps a copy of the caches for the stock server;
           run again, it adds to the recording
  prime    starts the stock server on that copy, untimed, so that nothing is left for it to compile
  replay   starts from the recording alone
  wheel    starts the plain command, with the recording's wheel installed
  compare  starts the warm stock server and the replay at once, so that both meet the same load

Stages that are joined by "+" run at the same time. Words after "--" go to the server.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from servers import CompilerCount, Node, Server, wait_until_it_answers

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from elsewhere import Elsewhere  # noqa: E402

# The framework, the model and the number of ranks.
SCENARIOS = {
    "vllm": ("vllm", "moe", 1),
    "vllm-four-layers": ("vllm", "moe-4", 1),
    "vllm-two-ranks": ("vllm", "moe-4", 2),
    "vllm-linear-attention": ("vllm", "linear-attention", 1),
    "sglang": ("sglang", "moe-4", 1),
}
CUBINET = [sys.executable, "-m", "cubinet"]
# Gives a node's command and its whole environment, from the node and its rank.
Launch = Callable[[Node, int], tuple[list[str], dict[str, str]]]


class Trial:
    def __init__(self, given: argparse.Namespace, more: list[str]) -> None:
        self.framework, model, self.ranks = SCENARIOS[given.scenario]
        self.model, self.more = given.work / "models" / model, more
        if model == "linear-attention":  # each of vLLM's 1,024 sequences needs a state there
            self.more = [f"--kv-cache-memory-bytes={4 << 30}", *more]
        self.folder: Path = given.work / (given.name or given.scenario)
        self.recorder = [given.recorder] if given.recorder else CUBINET
        self.archive, self.home = self.folder / "model.cubinet", self.folder / "home"
        (self.home / "tmp").mkdir(parents=True, exist_ok=True)
        self.at_home = os.environ | {"HOME": str(self.home), "TMPDIR": str(self.home / "tmp")}
        if not (self.model / "tokenizer_config.json").exists():
            script = Path(__file__).with_name("models.py")
            subprocess.run([sys.executable, script, model, self.model], check=True)

    def _start(
        self, stage: str, launch: Launch, before_stop: Callable[[], None] | None = None
    ) -> None:
        label = f"{stage}-{len(self.results(stage))}"
        server = Server(self.framework, self.model, self.ranks, self.more)
        logs = [self.folder / f"{label}.{rank}.log" for rank in range(self.ranks)]
        commands = [launch(node, rank) for rank, node in enumerate(server.nodes)]
        result: dict[str, Any] = {}
        began, processes = time.perf_counter(), []
        for (words, variables), log in zip(commands, logs, strict=True):
            with log.open("w") as file:
                options: dict[str, Any] = {"stdout": file, "stderr": file, "env": variables}
                processes.append(subprocess.Popen(words, start_new_session=True, **options))
        count = CompilerCount([process.pid for process in processes])
        try:
            wait_until_it_answers(server, processes)
            server.complete(list(range(16)), 1)
            result["seconds"] = round(time.perf_counter() - began, 1)
            wait_until_it_answers(server, processes, "health")
            result["scores"] = server.scores()
            if before_stop:
                before_stop()
        except (OSError, RuntimeError) as error:
            result["error"] = str(error)
        for process in processes:
            process.terminate()
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(120)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        text = "".join(log.read_text(errors="replace") for log in logs)
        result |= {"compilers": count.finish(), "misses": text.count("cubinet: miss:")}
        result["statuses"] = [process.wait() for process in processes]
        (self.folder / f"{label}.json").write_text(json.dumps(result))
        print(
            self.folder.name, label, {k: v for k, v in result.items() if k != "scores"}, flush=True
        )

    def results(self, stage: str) -> list[dict[str, Any]]:
        return [
            json.loads(file.read_text()) for file in sorted(self.folder.glob(f"{stage}-*.json"))
        ]

    def _copy_caches(self) -> None:
        """The stock server gets these caches at the same paths, through the JITs' own variables."""
        for rank in range(self.ranks):
            settings = (self.folder / f"variables.{rank}").read_text().split("\0")
            variables = dict(setting.split("=", 1) for setting in settings if "=" in setting)
            root = variables["CUBINET_CACHES"]
            caches = {k: v for k, v in variables.items() if v.startswith(root + "/")}
            caches = {k: v for k, v in caches.items() if "/cubinet-tools" not in v}
            (self.folder / f"stock.{rank}").write_text(json.dumps([root, caches]))
            subprocess.run(["cp", "-aT", root, self.folder / f"caches.{rank}"], check=False)

    def record(self) -> None:
        outputs = [str(self.folder / f"{rank}.cubinet") for rank in range(self.ranks)]

        def launch(node: Node, rank: int) -> tuple[list[str], dict[str, str]]:
            note = ["sh", "-c", 'env -0 >"$0"; exec "$@"', f"{self.folder}/variables.{rank}"]
            base = ["--base", outputs[rank]] if Path(outputs[rank]).exists() else []
            words = [*self.recorder, "record", "-o", outputs[rank], *base, "--", *note, *node.words]
            return words, self.at_home | node.variables

        self._start("record", launch, self._copy_caches)
        subprocess.run([*self.recorder, "merge", *outputs, "-o", self.archive], check=True)

    def _stock(self, node: Node, rank: int) -> tuple[list[str], dict[str, str]]:
        root, caches = json.loads((self.folder / f"stock.{rank}").read_text())
        if not Path(root).exists():
            shutil.copytree(self.folder / f"caches.{rank}", root, symlinks=True)
        return node.words, self.at_home | node.variables | caches

    def prime(self) -> None:
        self._start("prime", self._stock)

    def warm(self) -> None:
        self._start("warm", self._stock)

    def _elsewhere(self, words: list[str], variables: dict[str, str]) -> tuple[Any, dict[str, str]]:
        machine = Elsewhere(self.folder / f"m{time.monotonic_ns() % 10**9}", [self.home])
        return machine.command(words), machine.environment(os.environ | variables)

    def replay(self) -> None:
        def launch(node: Node, rank: int) -> tuple[list[str], dict[str, str]]:
            run = [*CUBINET, "run", f"{self.folder}/{rank}.cubinet", "--strict", "--"]
            return self._elsewhere(run + node.words, node.variables)

        self._start("replay", launch)

    def wheel(self) -> None:
        packing = [
            sys.executable,
            "-m",
            "cubinet._wheel",
            str(self.archive),
            "-o",
            str(self.folder),
        ]
        with zipfile.ZipFile(subprocess.check_output(packing, text=True).strip()) as wheel:
            wheel.extractall(self.folder / "site")
        sites = os.pathsep.join([*os.environ.get("PYTHONPATH", "").split(), f"{self.folder}/site"])
        installed = {"PYTHONPATH": sites, "CUBINET_REPLAY": "strict"}
        self._start(
            "wheel", lambda node, _: self._elsewhere(node.words, node.variables | installed)
        )

    def report(self) -> bool:
        cold = self.results("record")[-1]
        print(f"\n{self.folder.name}: the recording has {self.archive.stat().st_size} bytes")
        print("| Start | First token | Each | Compilers | Misses | The cold scores |")
        is_right = True
        for stage in "record", "warm", "replay", "wheel":
            if not (runs := self.results(stage)):
                continue
            times = [run.get("seconds", float("nan")) for run in runs]
            compilers, misses = (max(run[key] for run in runs) for key in ("compilers", "misses"))
            same = "scores" in cold and all(run.get("scores") == cold["scores"] for run in runs)
            cells = stage, f"{statistics.median(times)} s", times, compilers, misses, same
            print("|", " | ".join(map(str, cells)), "|")
            is_right &= stage in ("record", "warm") or (same and compilers == misses == 0)
        return is_right


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("work", type=Path, help="a short absolute path, such as /tmp/start")
    parser.add_argument("--stages", nargs="+", default=["record", "prime", *["compare"] * 3])
    parser.add_argument("--name", help="of the folder for the results; by default the scenario's")
    parser.add_argument("--recorder", help="another cubinet command, such as an earlier release")
    words = sys.argv[1:] + ["--"]
    given = parser.parse_args(words[: words.index("--")])
    trial = Trial(given, words[words.index("--") + 1 : -1])
    for stages in given.stages:
        names = stages.replace("compare", "warm+replay").split("+")
        with ThreadPoolExecutor(len(names)) as pool:
            for job in [pool.submit(getattr(trial, name)) for name in names]:
                job.result()
    sys.exit(0 if trial.report() else 1)


if __name__ == "__main__":
    main()
