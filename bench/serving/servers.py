"""Starts vLLM or SGLang as its users do, and talks to it. Nothing here knows of cubinet."""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

PROMPT_LENGTHS = 16, 2, 77, 500, 2000
_SMALL_CACHE = "--gpu-memory-utilization=0.02", f"--kv-cache-memory-bytes={1 << 30}"
# NCCL lets two ranks share a GPU only if it takes them for two hosts. These need one host.
_NO_FAST_SUMS = "--disable-custom-all-reduce", "-cc.pass_config.fuse_allreduce_rms=false"
_TWO_HOSTS = {
    "NCCL_IB_DISABLE": "1",
    "VLLM_ALLREDUCE_USE_FLASHINFER": "0",
    "VLLM_ALLREDUCE_USE_SYMM_MEM": "0",
}


class Node(NamedTuple):
    """One rank's command, and its whole environment."""

    words: list[str]
    variables: dict[str, str]


class Scores(NamedTuple):
    """The log-probabilities of a prompt's tokens, and of the greedy tokens that follow it."""

    prompt: list[float]
    generated: list[float]
    tokens: list[int]


def distances(ours: list[Scores], theirs: list[Scores]) -> tuple[float, float]:
    """The mean difference over the prompts, and over generated tokens until the two texts part."""
    given, new = [], []
    for a, b in zip(ours, theirs, strict=True):
        given += [abs(x - y) for x, y in zip(a.prompt, b.prompt, strict=True)]
        for step, (x, y) in enumerate(zip(a.generated, b.generated, strict=True)):
            if a.tokens[:step] == b.tokens[:step]:
                new.append(abs(x - y))
    return statistics.fmean(given), statistics.fmean(new)


def model_folder(work: Path, name: str) -> Path:
    """Writes the model if it is not there. Another process does so, and frees the GPU's memory."""
    folder = work / "models" / name
    folder.mkdir(parents=True, exist_ok=True)
    script = Path(__file__).with_name("model_files.py")
    subprocess.run(["flock", folder, sys.executable, script, name, folder], check=True)
    return folder


def at_home(home: Path) -> dict[str, str]:
    """The environment of a user whose caches all lie in `home`."""
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    return os.environ | {"HOME": str(home), "TMPDIR": str(home / "tmp")}


def prompts(lengths: Sequence[int], seed: int) -> list[list[int]]:
    seeded = random.Random(seed)
    return [[seeded.randrange(100_000) for _ in range(length)] for length in lengths]


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _ranks(parallelism: str) -> list[list[str]]:
    """Each of two ranks' arguments to vLLM."""
    port = str(_free_port())
    if parallelism == "tensor":
        both = ["-tp", "2", "--nnodes=2", "--master-addr=127.0.0.1", "--master-port", port]
        return [[*both, "--node-rank=0"], [*both, "--node-rank=1"]]
    both = ["-dp", "2", "-dpl", "1", "-dpa", "127.0.0.1", "-dpp", port]
    return [[*both, "--api-server-count=1"], [*both, "-dpr", "1"]]


class Server:
    """A fixed KV cache and length let several share the GPU. Other settings are the defaults."""

    def __init__(
        self,
        framework: str,
        model: Path,
        more: Sequence[str],
        variables: dict[str, str],
        parallelism: str = "",
        whole_gpu: bool = False,
    ) -> None:
        """With `parallelism`, which is "tensor" or "data", vLLM has two ranks.

        With `whole_gpu`, it has no setting but its address.
        """
        self._framework, self._port = framework, _free_port()
        self.processes: list[subprocess.Popen[bytes]] = []
        self._logs: list[Path] = []
        address = ["--host=127.0.0.1", f"--port={self._port}"]
        if framework == "sglang":
            words = [sys.executable, "-m", "sglang.launch_server", f"--model-path={model}"]
            words += ["--context-length=4096", "--max-total-tokens=43000"]
            words += ["--mem-fraction-static=0.9", *more]
        else:
            script = shutil.which("vllm")
            words = [sys.executable, *([script] if script else ["-m", "vllm.entrypoints.cli.main"])]
            words += ["serve", str(model), *(() if whole_gpu else _SMALL_CACHE), *more]
        self._nodes = [Node([*words, *address], variables)]
        if parallelism:
            self._nodes = [
                Node(
                    [*words, *_NO_FAST_SUMS, *own, *(["--headless"] if rank else address)],
                    variables | _TWO_HOSTS | {"NCCL_HOSTID": f"host-{rank}"},
                )
                for rank, own in enumerate(_ranks(parallelism))
            ]

    def launch(self, log: Path, wrap: Callable[[Node, int], Node] = lambda node, _: node) -> None:
        """`wrap` may change each rank's command. `log` gets the rank and a suffix."""
        for rank, node in enumerate(self._nodes):
            words, variables = wrap(node, rank)
            self._logs.append(log.with_name(f"{log.name}.{rank}.log"))
            with self._logs[-1].open("w") as file:
                options: dict[str, Any] = {"stdout": file, "stderr": file, "env": variables}
                self.processes.append(subprocess.Popen(words, start_new_session=True, **options))

    def wait_until_it_answers(self, path: str) -> None:
        while all(process.poll() is None for process in self.processes):
            with contextlib.suppress(OSError):
                self._request(path, timeout=10)
                return
            time.sleep(0.05)
        raise RuntimeError(f"the server has ended: see {self._logs[0]}")

    def stop(self) -> list[int]:
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(120)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        return [process.wait() for process in self.processes]

    @contextlib.contextmanager
    def running(self, log: Path) -> Iterator[None]:
        self.launch(log)
        try:
            yield
        finally:
            self.stop()

    def log(self) -> str:
        return "".join(log.read_text(errors="replace") for log in self._logs)

    def _request(self, path: str, body: Any = None, timeout: float = 300) -> bytes:
        data = json.dumps(body).encode() if body else None
        url = f"http://127.0.0.1:{self._port}/{path}"
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=timeout) as response:
            return bytes(response.read())

    def generate(self, prompt: Any, tokens: int, temperature: float = 0, **more: Any) -> Any:
        """`prompt` is a list of tokens, or a batch of such lists."""
        sampling = {"temperature": temperature, "ignore_eos": True}
        if self._framework == "sglang":
            body = {"input_ids": prompt, "sampling_params": sampling | {"max_new_tokens": tokens}}
            return json.loads(self._request("generate", body | more))
        body = {"prompt": prompt, "max_tokens": tokens, **sampling}
        return json.loads(self._request("v1/completions", body | more))

    def score(self, prompt: list[int]) -> Scores:
        if self._framework == "sglang":
            found = self.generate(prompt, 16, return_logprob=True, logprob_start_len=0)["meta_info"]
            given, new = found["input_token_logprobs"][1:], found["output_token_logprobs"]
            return Scores([x[0] for x in given], [x[0] for x in new], [x[1] for x in new])
        wanted = {"logprobs": 0, "prompt_logprobs": 0, "return_token_ids": True}
        found = self.generate(prompt, 16, **wanted)["choices"][0]
        given = zip(found["prompt_logprobs"][1:], prompt[1:], strict=True)
        scores = [choices[str(token)]["logprob"] for choices, token in given]
        return Scores(scores, found["logprobs"]["token_logprobs"], found["token_ids"])

    def scores(self, seed: int = 0) -> list[Scores]:
        """One request at a time, because the batches of concurrent ones depend on timing."""
        return [self.score(prompt) for prompt in prompts(PROMPT_LENGTHS, seed)]
