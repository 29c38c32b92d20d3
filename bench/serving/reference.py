"""What one rank's part of a checkpoint's first layer computes, in FP32."""

import torch
from checkpoint import Checkpoint, Shard
from torch import Tensor
from torch.nn.functional import silu


def _part(size: int, shard: Shard, unit: int = 1) -> slice:
    share = -(-size // (unit * shard.ranks)) * unit
    return slice(shard.rank * share, (shard.rank + 1) * share)


def tokens_for(checkpoint: Checkpoint, count: int) -> Tensor:
    """Tokens whose choice of experts is clear enough for no rounding to change it."""
    x = checkpoint.normal("tokens", 4 * count + 64, checkpoint.hidden)
    best = (x @ checkpoint.router(0).T).topk(checkpoint.config["num_experts_per_tok"] + 1).values
    return x[best[:, -2] - best[:, -1] > 0.05][:count]


def choices(checkpoint: Checkpoint, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's routing weights and ids."""
    logits, ids = (x @ checkpoint.router(0).T).topk(checkpoint.config["num_experts_per_tok"])
    return logits.float().softmax(1), ids


def swiglu(gates: Tensor, ups: Tensor) -> Tensor:
    return silu(gates) * ups


def experts(checkpoint: Checkpoint, shard: Shard, x: Tensor) -> Tensor:
    (weights, ids), x = choices(checkpoint, x), x.float()
    held, columns = range(checkpoint.experts), slice(None)
    if shard.by_expert:
        held = held[_part(checkpoint.experts, shard)]
    else:
        columns = _part(checkpoint.intermediate, shard, 32)
    names = "gate", "up", "down"
    gate, up, down = (checkpoint.expert_stack(0, name).exact() for name in names)
    gate_bias, up_bias, down_bias = (checkpoint.expert_bias(0, name) for name in names)

    result = torch.zeros_like(x)
    for expert in held:
        gates, ups = x @ gate[expert, columns].T, x @ up[expert, columns].T
        if checkpoint.is_gpt_oss:
            gates = (gates + gate_bias[expert, columns]).clamp(max=7)
            ups = (ups + up_bias[expert, columns]).clamp(-7, 7)
            rows = (gates * torch.sigmoid(1.702 * gates) * (ups + 1)) @ down[expert, :, columns].T
            rows += down_bias[expert] * (shard.by_expert or shard.rank == 0)
        else:
            rows = swiglu(gates, ups) @ down[expert, :, columns].T
        result += rows * (weights * (ids == expert)).sum(1, keepdim=True)

    if checkpoint.shared:
        columns = _part(checkpoint.shared, shard)
        gate, up, down = (checkpoint.linear(0, name).exact()[0] for name in names)
        rows = (silu(x @ gate[columns].T) * (x @ up[columns].T)) @ down[:, columns].T
        result += rows * torch.sigmoid(x @ checkpoint.shared_gate(0).float().T)
    return result


def qkv(checkpoint: Checkpoint, shard: Shard, x: Tensor) -> Tensor:
    matrices = [checkpoint.linear(0, name).exact()[0] for name in "qkv"]
    return x.float() @ torch.cat([each[_part(len(each), shard)] for each in matrices]).T
