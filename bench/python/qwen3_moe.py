"""Tokens per second of a random Qwen3-MoE, with stock experts and with cubinet's.

The layers have Qwen3-30B-A3B's sizes. Nothing is compiled or graphed; each figure is the median of
5 runs after one to warm up.
"""

import argparse
import shutil
import statistics
import time
from collections.abc import Callable
from typing import Any

import cubinet.transformers  # noqa: F401
import torch
import transformers

PREFILL = 4, 2048
DECODED = 16


def new_model(layers: int) -> Any:
    config = transformers.Qwen3MoeConfig(
        num_hidden_layers=layers,
        hidden_size=2048,
        head_dim=128,
        moe_intermediate_size=768,
        num_experts=128,
        num_experts_per_tok=8,
        norm_topk_prob=True,
    )
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def seconds(work: Callable[[], object]) -> float:
    samples = []
    for _ in range(6):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def decode(model: Any, token: torch.Tensor) -> None:
    cache = None
    for _ in range(DECODED):
        step = model(token, past_key_values=cache, use_cache=True)
        token, cache = step.logits.argmax(-1), step.past_key_values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=8)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = new_model(parser.parse_args().layers)
    tokens = torch.randint(model.config.vocab_size, PREFILL, device="cuda")
    print(f"{torch.cuda.get_device_name()}; nvcc on PATH: {shutil.which('nvcc')}")

    logits = {}
    for name in "grouped_mm", "cubinet":
        model.set_experts_implementation(name)
        prefill = tokens.numel() / seconds(lambda: model(tokens, logits_to_keep=1))
        decoding = DECODED / seconds(lambda: decode(model, tokens[:1, :1]))
        print(f"{name}: prefill {prefill:.0f} tokens/s, decoding {decoding:.1f} tokens/s")
    for name in "eager", "grouped_mm", "cubinet":
        model.set_experts_implementation(name)
        logits[name] = model(tokens[:1, :256]).logits.float()
    stock = logits.pop("eager")
    for name, ours in logits.items():
        print(f"{name}: logits are {(ours - stock).norm() / stock.norm():.2%} from eager's")


if __name__ == "__main__":
    main()
