"""Times a server over HTTP on Qwen3-30B-A3B in FP8, on its own back ends and on cubinet.

All servers start at once and share the GPU, where each takes about 36 GB. After an untimed round,
they are timed one at a time, once in each order, and each keeps its better figure.
"""

import argparse
import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agreement import NO_WARM_UP
from servers import Server, at_home, model_folder, prompts

BACK_END = {"vllm": "--moe-backend", "sglang": "--moe-runner-backend"}
# The number of prompts, their length, and the tokens to generate for each.
WORKLOADS = {"Prefill": (64, 1000, 1)} | {f"Decoding {n}": (n, 8, 128) for n in (1, 8, 64, 256)}
_seeds = itertools.count()  # no prompt is sent twice, since servers keep their prefixes


def speeds(server: Server) -> list[float]:
    """Tokens a second. They are sampled, so that the sequences choose different experts."""
    server.wait_until_it_answers("health")
    found = []
    for count, length, tokens in WORKLOADS.values():
        batch = prompts([length] * count, next(_seeds))
        began = time.perf_counter()
        server.generate(batch, tokens, temperature=1)
        found.append(count * max(length, tokens) / (time.perf_counter() - began))
    return found


def server_of(framework: str, engine: str, work: Path) -> Server:
    more = [f"--kv-cache-memory-bytes={4 << 30}"] if framework == "vllm" else []
    if engine not in ("default", "cubinet"):
        more.append(f"{BACK_END[framework]}={engine}")
    variables = at_home(work / framework / "stock") | NO_WARM_UP
    variables["CUBINET_SERVE"] = str(int(engine == "cubinet"))
    return Server(framework, model_folder(work, "fp8-48"), more, variables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=BACK_END)
    parser.add_argument("work", type=Path, help="a short absolute path, such as /tmp/start")
    parser.add_argument(
        "--engines",
        nargs="+",
        default=["default", "deep_gemm", "cubinet"],
        help="default, cubinet, or one of the server's MoE back ends; the first is the yardstick",
    )
    given = parser.parse_args()
    servers = {name: server_of(given.framework, name, given.work) for name in given.engines}
    best = {name: [0.0] * len(WORKLOADS) for name in servers}
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as running:
        for name, server in servers.items():
            running.enter_context(server.running(given.work / given.framework / f"timed-{name}"))
        warm_ups = {name: pool.submit(speeds, server) for name, server in servers.items()}
        for name, warm_up in warm_ups.items():
            if error := warm_up.exception():
                print(f"{name} is left out: {error}")
                del best[name]
        for name in [*best, *reversed(best)]:
            best[name] = list(map(max, best[name], speeds(servers[name])))
        print("| Engine |", " | ".join(WORKLOADS), "|")
        for name, found in best.items():
            pairs = zip(found, next(iter(best.values())), strict=True)
            cells = [f"{ours:,.0f} ({ours / theirs:.2f})" for ours, theirs in pairs]
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
