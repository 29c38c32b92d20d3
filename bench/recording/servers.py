"""Starts vLLM or SGLang as its users do, and talks to it. Nothing here knows of cubinet."""

import json
import os
import random
import shutil
import socket
import sys
import threading
import time
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PROMPT_LENGTHS = 16, 1, 77, 500, 2000


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@dataclass
class Node:
    words: list[str]
    variables: dict[str, str] = field(default_factory=dict)


class Server:
    """A fixed KV cache and length let several share the GPU. All back ends are the defaults."""

    def __init__(self, framework: str, model: Path, ranks: int, more: list[str]) -> None:
        self._framework, self._port = framework, free_port()
        address = ["--host=127.0.0.1", f"--port={self._port}"]
        if framework == "sglang":
            words = [sys.executable, "-m", "sglang.launch_server", f"--model-path={model}"]
            sizes = ["--context-length=4096", "--max-total-tokens=32768"]
            self.nodes = [Node([*words, *sizes, "--mem-fraction-static=0.9", *address, *more])]
            return
        script = shutil.which("vllm")
        words = [sys.executable, *([script] if script else ["-m", "vllm.entrypoints.cli.main"])]
        words += ["serve", str(model), "--max-model-len=4096", "--gpu-memory-utilization=0.05"]
        words += [f"--kv-cache-memory-bytes={1 << 30}", *more]
        if ranks == 1:
            self.nodes = [Node([*words, *address])]
            return
        # NCCL lets two ranks share a GPU only if it takes them for two hosts.
        words += ["-tp", str(ranks), f"--nnodes={ranks}", "--master-addr=127.0.0.1"]
        words += [f"--master-port={free_port()}", "--disable-custom-all-reduce"]
        words.append("-cc.pass_config.fuse_allreduce_rms=false")
        variables = {"VLLM_ALLREDUCE_USE_SYMM_MEM": "0", "VLLM_ALLREDUCE_USE_FLASHINFER": "0"}
        self.nodes = [
            Node(
                [*words, f"--node-rank={rank}", *(["--headless"] if rank else address)],
                variables | {"NCCL_IB_DISABLE": "1", "NCCL_HOSTID": f"host-{rank}"},
            )
            for rank in range(ranks)
        ]

    def _request(self, path: str, body: Any = None, timeout: float = 600) -> bytes:
        data = json.dumps(body).encode() if body else None
        url = f"http://127.0.0.1:{self._port}/{path}"
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=timeout) as response:
            return bytes(response.read())

    def answers(self, path: str = "v1/models") -> bool:
        try:
            self._request(path, timeout=10)
        except OSError:
            return False
        return True

    def complete(self, prompt: list[int], tokens: int) -> list[float]:
        """The log-probabilities of the greedy tokens."""
        greedy = {"temperature": 0, "ignore_eos": True}
        if self._framework == "sglang":
            settings = greedy | {"max_new_tokens": tokens}
            body = {"input_ids": prompt, "sampling_params": settings, "return_logprob": True}
            answer = json.loads(self._request("generate", body))
            return [each[0] for each in answer["meta_info"]["output_token_logprobs"]]
        body = {"prompt": prompt, "max_tokens": tokens, "logprobs": 0, **greedy}
        answer = json.loads(self._request("v1/completions", body))
        return list(answer["choices"][0]["logprobs"]["token_logprobs"])

    def scores(self) -> list[list[float]]:
        """One request at a time, because the batches of concurrent ones depend on timing."""
        seeded = random.Random(0)
        prompts = [[seeded.randrange(100_000) for _ in range(n)] for n in PROMPT_LENGTHS]
        return [self.complete(prompt, 16) for prompt in prompts]


class CompilerCount(threading.Thread):
    """Counts the compilers' back ends that run in some sessions, by reading /proc every 10 ms."""

    def __init__(self, sessions: list[int]) -> None:
        super().__init__(daemon=True)
        self._sessions, self._done = sessions, threading.Event()
        self._compilers: set[str] = set()
        self.start()

    def run(self) -> None:
        looks: dict[str, int] = {}  # a new process has its parent's name until it calls exec
        while not self._done.wait(0.01):
            looks = {pid: looks.get(pid, 0) + 1 for pid in os.listdir("/proc") if pid.isdigit()}
            for pid in (pid for pid, count in looks.items() if count <= 20):
                try:
                    if os.getsid(int(pid)) not in self._sessions:
                        continue
                    program, *words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
                except OSError:
                    continue
                is_compiler = os.path.basename(program) in (b"cc1", b"cc1plus", b"cicc", b"ptxas")
                if is_compiler and b"--version" not in words:
                    self._compilers.add(pid)

    def finish(self) -> int:
        self._done.set()
        self.join()
        return len(self._compilers)


def wait_until_it_answers(server: Server, processes: list[Any], path: str = "v1/models") -> None:
    while not server.answers(path):
        if any(process.poll() is not None for process in processes):
            raise RuntimeError("the server has ended")
        time.sleep(0.05)
