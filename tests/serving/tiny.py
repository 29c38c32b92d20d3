"""Models that are small enough for a CPU."""

from architectures import SMALL
from checkpoint import Checkpoint, Shard
from machine import DEVICE

SIZES = {"hidden_size": 512, "moe_intermediate_size": 256, "num_attention_heads": 4}
# Two ranks get unequal shares of this, as they do of gpt-oss's own.
GPT_OSS_SIZES = {"hidden_size": 192, "intermediate_size": 160, "num_attention_heads": 8}
SHARDS = [Shard(), Shard(0, 2), Shard(1, 2), Shard(1, 2, by_expert=True)]


def checkpoint_of(name, **sizes):
    architecture, form = SMALL[name]
    sizes = (GPT_OSS_SIZES if name.startswith("gpt-oss") else SIZES) | sizes
    if name == "gpt-oss-bf16":  # which is split evenly
        sizes["intermediate_size"] = 192
    if name == "int4-fp8":  # vLLM wants a multiple of 256 in each shard
        sizes["moe_intermediate_size"] = 512
    return Checkpoint(architecture | sizes, form, DEVICE)
