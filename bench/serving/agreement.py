"""Compares a server's log-probabilities on cubinet with those on its own back ends, over HTTP.

A case is a format, for which stock's two back ends give the yardstick, or a way to spread the FP8
model over two ranks of vLLM, which is compared with one rank. Servers whose results are already
in the work folder are not started again.
"""

import argparse
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from servers import Scores, Server, at_home, distances, model_folder

# Each format's two stock back ends, as arguments. The first is the default where that can start
# with no network, which vLLM's BF16 experts cannot. SGLang's INT4 ones compile for too long.
STOCK = {
    "vllm": {
        "fp8": ("", "--moe-backend=deep_gemm"),
        "bf16": ("--moe-backend=triton", "--moe-backend=triton --attention-backend=TRITON_ATTN"),
        "mxfp4": ("", "--moe-backend=humming"),
        "int4": ("", "--moe-backend=triton"),
        "nvfp4": ("--moe-backend=humming", "--moe-backend=emulation"),
    },
    "sglang": {
        "fp8": ("", "--moe-runner-backend=deep_gemm"),
        "bf16": ("", "--moe-runner-backend=triton_kernel"),
        "mxfp4": ("", "--moe-runner-backend=triton"),
        "int4": (
            "--moe-runner-backend=triton",
            "--moe-runner-backend=triton --attention-backend=triton",
        ),
    },
}
_BALANCER = {"window_size": 8, "step_interval": 16, "use_async": False}
_BALANCED = "--enable-eplb --eplb-config=" + json.dumps(_BALANCER, separators=(",", ":"))
RANKS = {
    "tensor": ("tensor", ""),
    "expert": ("tensor", "-ep"),
    "data": ("data", f"-ep --all2all-backend=allgather_reducescatter {_BALANCED}"),
}
# Both servers would otherwise compile DeepGEMM's kernels for every batch size, which takes minutes.
NO_WARM_UP = {"VLLM_DEEP_GEMM_WARMUP": "skip", "SGLANG_JIT_DEEPGEMM_PRECOMPILE": "0"}


class Run(NamedTuple):
    name: str
    form: str
    arguments: str
    on_cubinet: bool = False
    parallelism: str = ""


def runs_of(framework: str, case: str) -> list[Run]:
    """The reference comes first."""
    if case in RANKS:
        parallelism, arguments = RANKS[case]
        return [runs_of(framework, "fp8")[-1], Run(case, "fp8", arguments, True, parallelism)]
    first, second = STOCK[framework][case]
    runner = "--moe-runner-backend=triton" if (framework, case) == ("sglang", "mxfp4") else ""
    stock = Run(f"{case}-stock", case, first), Run(f"{case}-other", case, second)
    return [*stock, Run(f"{case}-cubinet", case, runner, True)]


def serve(framework: str, run: Run, work: Path) -> None:
    result = work / framework / f"{run.name}.json"
    if result.exists():
        return
    variables = at_home(work / framework / "stock") | NO_WARM_UP
    variables["CUBINET_SERVE"] = str(int(run.on_cubinet))
    model = model_folder(work, f"{run.form}-4")
    server = Server(framework, model, run.arguments.split(), variables, run.parallelism)
    with server.running(result.with_suffix("")):
        try:
            server.wait_until_it_answers("health")
            scores = server.scores()
        except (OSError, RuntimeError) as error:
            print(f"{framework} {run.name}: {error}", flush=True)
            return
    notes = re.findall(r"cubinet: (took .*)", server.log())[:1]
    if moves := len(re.findall(r"Rearranged experts +in", server.log())):
        notes.append(f"experts rearranged {moves} times")
    result.write_text(json.dumps({"scores": scores, "notes": "; ".join(notes)}))


def report(folder: Path, runs: list[Run]) -> None:
    files = {run.name: folder / f"{run.name}.json" for run in runs}
    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    scores = {name: [Scores(*x) for x in result["scores"]] for name, result in results.items()}
    reference = runs[0].name
    for name in list(files)[1:]:
        cells = ["failed"]
        if name in scores and reference in scores:
            cells = [f"{each:.4f}" for each in distances(scores[name], scores[reference])]
            cells.append(results[name]["notes"])
        print("|", " | ".join([name, reference, *cells]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=STOCK)
    parser.add_argument("work", type=Path, help="a short absolute path, such as /tmp/start")
    parser.add_argument("--cases", nargs="+", choices=[*STOCK["vllm"], *RANKS])
    parser.add_argument("--jobs", type=int, default=4, help="servers at a time, of about 6 GB each")
    given = parser.parse_args()
    names = given.cases or [*STOCK[given.framework], *(RANKS if given.framework == "vllm" else ())]
    cases = [runs_of(given.framework, name) for name in names]
    runs = dict.fromkeys(run for case in cases for run in reversed(case))
    with ThreadPoolExecutor(given.jobs) as pool:
        list(pool.map(lambda run: serve(given.framework, run, given.work), runs))
    print("| Server | Against | Prompts | Generated | Log |")
    for case in cases:
        report(given.work / given.framework, case)


if __name__ == "__main__":
    main()
