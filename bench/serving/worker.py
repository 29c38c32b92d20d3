"""One vLLM engine on a seeded model. It answers each line of its input with a line of JSON.

Usage: worker.py MODEL FOLDER ARGUMENTS_AS_JSON
"""

import json
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # so that the worker knows the loader
os.environ["VLLM_LOGGING_STREAM"] = "ext://sys.stderr"

import torch
from architectures import FULL, write_model
from checkpoint import Checkpoint
from loader import SeededLoader
from shards import register_class
from vllm import LLM, SamplingParams
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner

SEQUENCES = 1, 8, 64
STEPS = 40
KV_BYTES = 1 << 30
SETTINGS = {
    "load_format": "seeded",
    "skip_tokenizer_init": True,
    "attention_backend": "TRITON_ATTN",
    "enable_prefix_caching": False,
    "max_model_len": 2048,
    "max_num_seqs": max(SEQUENCES),
    "max_num_batched_tokens": 8192,
    "compilation_config": {"cudagraph_capture_sizes": list(SEQUENCES)},
    # A fixed KV cache lets several engines share the GPU.
    "gpu_memory_utilization": 0.02,
    "kv_cache_memory_bytes": KV_BYTES,
}


def prompts(count: int, length: int) -> list[Any]:
    seeded = random.Random(length)
    return [{"prompt_token_ids": seeded.choices(range(100_000), k=length)} for _ in range(count)]


def prefill(llm: Any) -> float:
    """Tokens a second, for eight prompts of 1,000 tokens."""
    batch, first = prompts(8, 1000), SamplingParams(max_tokens=1, temperature=0)
    began = time.perf_counter()
    llm.generate(batch, first, use_tqdm=False)
    return 8000 / (time.perf_counter() - began)


def decode(llm: Any, sequences: int) -> float:
    """Tokens a second. They are sampled, so that the sequences choose different experts."""
    engine, lead_in = llm.llm_engine, 4
    sampling = SamplingParams(max_tokens=lead_in + STEPS + 2, ignore_eos=True, detokenize=False)
    for index, prompt in enumerate(prompts(sequences, 32)):
        engine.add_request(str(index), prompt, sampling)
    times = []
    while engine.has_unfinished_requests():
        if len(engine.step()) == sequences:
            times.append(time.perf_counter())
    return sequences * STEPS / (times[lead_in + STEPS] - times[lead_in])


def speeds(llm: Any) -> dict[str, float]:
    decoding = {f"decode {count}": decode(llm, count) for count in SEQUENCES}
    return {"prefill": max(prefill(llm), prefill(llm))} | decoding


def log_probabilities(llm: Any) -> list[float]:
    """Of given tokens, so that one different choice does not change all that follows."""
    scoring = SamplingParams(max_tokens=1, temperature=0, prompt_logprobs=0, detokenize=False)
    scores = []
    for prompt in prompts(4, 128):
        (output,) = llm.generate([prompt], scoring, use_tqdm=False)
        scores += [next(iter(each.values())).logprob for each in output.prompt_logprobs[1:]]
    return scores


def spread(llm: Any) -> dict[str, float]:
    """How a prefill's tokens fall on the experts, as means over the layers."""
    counts: list[torch.Tensor] = []

    def counting(select: Callable[..., Any], experts: int) -> Callable[..., Any]:
        def select_and_count(*arguments: Any, **named: Any) -> Any:
            weights, ids = select(*arguments, **named)
            counts.append(ids[ids >= 0].bincount(minlength=experts).float())
            return weights, ids

        return select_and_count

    (modules,) = llm.apply_model(lambda model: list(model.modules()))
    runners = [module for module in modules if isinstance(module, MoERunner)]
    for each in runners:
        each.router.select_experts = counting(
            each.router.select_experts, each.moe_config.num_experts
        )
    prefill(llm)
    for each in runners:
        del each.router.select_experts
    if not counts:  # the back end routes by itself
        return {}
    table = torch.stack(counts)
    busiest = table.amax(1) / table.mean(1)
    return {"used": float((table > 0).float().mean()), "busiest": float(busiest.mean())}


def memory(llm: Any) -> int:
    """PyTorch's peak in a full batch, less the KV cache. vLLM gives that cache what this leaves."""
    torch.cuda.reset_peak_memory_stats()
    prefill(llm)
    return int(torch.cuda.max_memory_allocated()) - KV_BYTES


def main(model: str, folder: str, arguments: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # compilers print too
    SeededLoader.checkpoint, SeededLoader.distinct_layers = Checkpoint(*FULL[model], "cuda"), 2
    register_class(SeededLoader.checkpoint)
    began = time.perf_counter()
    llm = LLM(str(write_model(Path(folder), *FULL[model])), **SETTINGS | json.loads(arguments))
    start = time.perf_counter() - began
    speeds(llm)  # which compiles what is left
    startup = {"start": start, "memory": memory(llm), "spread": spread(llm)}
    startup["log_probabilities"] = log_probabilities(llm)
    torch.cuda.empty_cache()
    print(json.dumps(startup), file=answers)
    for _ in sys.stdin:
        print(json.dumps(speeds(llm)), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
