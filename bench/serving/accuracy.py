"""Each layer's distance from an FP32 reference, on vLLM's kernels and on cubinet's.

Every shard of a two-way tensor- and expert-parallel layer is loaded and run in turn on one GPU.
It prints CSV, and exits with 1 if cubinet's error is more than 1.1 times vLLM's anywhere.
"""

import argparse
import os
import sys
from typing import Any, NamedTuple

# DeepGEMM's path rounds the scales to powers of two, which would make vLLM the easier to match.
os.environ.update(VLLM_USE_DEEP_GEMM="0", VLLM_LOGGING_STREAM="ext://sys.stderr")

import reference
import torch
from architectures import SMALL
from checkpoint import Checkpoint, Shard
from cubinet._integrations.vllm import serve
from shards import config_for, loaded
from torch import Tensor
from vllm.forward_context import set_forward_context
from vllm.v1.worker.workspace import init_workspace_manager

SHARDS = [Shard(), *(Shard(rank, 2, by_expert) for by_expert in (False, True) for rank in (0, 1))]
BATCHES = 1, 8, 64, 2000
BOUND = 1.1
# vLLM 0.26 fails to load these with expert parallelism. Its error on the whole layer stands in.
NOT_BY_EXPERT = {"mxfp4-compressed"}


class Case(NamedTuple):
    model: str
    shard: Shard
    layer: str
    tokens: int


def _distance(result: Tensor, exact: Tensor) -> float:
    return float((result.float() - exact).norm() / exact.norm())


def _in_batches(layer: Any, x: Tensor, size: int, config: Any) -> Tensor:
    """A small batch is run many times, so that its error is a mean too."""
    results = []
    for batch in x[: max(size, 64)].split(size):
        with set_forward_context(None, config, num_tokens=len(batch)):
            result = layer(batch.clone())
        results.append(result[0] if isinstance(result, tuple) else result.clone())
    return torch.cat(results)


def errors_of(name: str, on_cubinet: bool, backend: str = "auto") -> dict[Case, float]:
    checkpoint = Checkpoint(*SMALL[name], "cuda")
    x = reference.tokens_for(checkpoint, max(BATCHES))
    errors = {}
    for shard in SHARDS:
        if shard.by_expert and name in NOT_BY_EXPERT and not on_cubinet:
            continue
        config = config_for(checkpoint, shard, moe_backend=backend)
        with loaded(checkpoint, shard, config) as model, torch.inference_mode():
            block = model.model.layers[0]
            method = block.mlp.experts.routed_experts.quant_method
            if hasattr(method, "cubinet") != on_cubinet:
                raise RuntimeError(f"the experts of {name}, {shard}, are on the wrong kernels")
            layers = {"experts": (block.mlp, reference.experts(checkpoint, shard, x))}
            if not checkpoint.is_gpt_oss and block.self_attn.qkv_proj.weight.element_size() == 1:
                layers["qkv"] = block.self_attn.qkv_proj, reference.qkv(checkpoint, shard, x)
            for kind, (layer, exact) in layers.items():
                for size in BATCHES:
                    result = _in_batches(layer, x, size, config)
                    errors[Case(name, shard, kind, size)] = _distance(result, exact[: len(result)])
    return errors


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SMALL, default=list(SMALL))
    parser.add_argument("--moe-backend", default="auto", help="vLLM's, to compare with")
    options = parser.parse_args()
    names = options.models
    init_workspace_manager(torch.device("cuda", 0))
    stock = {name: errors_of(name, False, options.moe_backend) for name in names}
    os.environ["CUBINET_SERVE"] = "all"
    serve()
    print("model,shard,layer,tokens,vllm,cubinet")
    passed = True
    for name in names:
        for case, error in errors_of(name, True).items():
            theirs = stock[name].get(case)
            print(*case, f"{theirs:.5f}" if theirs else "", f"{error:.5f}", sep=",", flush=True)
            theirs = theirs or stock[name][case._replace(shard=Shard())]
            # If vLLM is far from the reference too, then the reference is wrong.
            passed &= error <= BOUND * theirs < 0.1
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
