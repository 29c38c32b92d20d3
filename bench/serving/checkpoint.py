"""A checkpoint of seeded noise. It has a real one's names and formats, and is never on a disk."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from architectures import Config
from matrices import Noise, Stack, stack
from torch import Tensor

Named = Iterator[tuple[str, Tensor]]
_DENSE_FORMATS = {"fp8": "fp8", "mxfp4-fp8": "fp8", "fp8-compressed": "fp8-compressed"}


class Shard(NamedTuple):
    """One rank's share: of each matrix or, with `by_expert`, of the experts."""

    rank: int = 0
    ranks: int = 1
    by_expert: bool = False

    def __str__(self) -> str:
        kind = "EP" if self.by_expert else "TP"
        return "whole" if self.ranks == 1 else f"{kind} {self.rank} of {self.ranks}"


class Checkpoint:
    def __init__(self, config: Config, form: str, device: str) -> None:
        self.config, self.form, self.device = config, form, device
        self.is_gpt_oss = config["model_type"] == "gpt_oss"
        self.hidden: int = config["hidden_size"]
        self.intermediate: int = config.get("moe_intermediate_size") or config["intermediate_size"]
        self.experts: int = config.get("num_experts") or config["num_local_experts"]
        self.shared: int = config.get("shared_expert_intermediate_size", 0)

    def normal(self, name: str, *shape: int) -> Tensor:
        return Noise(name, self.device).normal(*shape)

    def router(self, layer: int) -> Tensor:
        return self.normal(f"router {layer}", self.experts, self.hidden) / self.hidden**0.5

    def shared_gate(self, layer: int) -> Tensor:
        return self.normal(f"shared gate {layer}", 1, self.hidden) / self.hidden**0.5

    def linear(self, layer: int, name: str) -> Stack:
        """One of attention's or of the shared expert's matrices, as a stack of one."""
        queries = self.config["num_attention_heads"] * self.config["head_dim"]
        keys = self.config["num_key_value_heads"] * self.config["head_dim"]
        rows = {"q": queries, "k": keys, "v": keys, "gate": self.shared, "up": self.shared}
        columns = {"o": queries, "down": self.shared}
        shape = rows.get(name, self.hidden), columns.get(name, self.hidden)
        form = _DENSE_FORMATS.get(self.form, "bf16")
        return stack(Noise(f"{name} {layer}", self.device), form, 1, *shape)

    def expert_stack(self, layer: int, name: str) -> Stack:
        """`name` is gate, up or down."""
        shape = self.intermediate, self.hidden
        n, k = shape[::-1] if name == "down" else shape
        return stack(Noise(f"experts {name} {layer}", self.device), self.form, self.experts, n, k)

    def expert_bias(self, layer: int, name: str) -> Tensor:
        """Only gpt-oss has these. Some gates and ups are large enough to reach its limit."""
        if name == "down":
            return self.normal(f"bias down {layer}", self.experts, self.hidden) / 4
        return self.normal(f"bias {name} {layer}", self.experts, self.intermediate) * 3

    def tensors(self) -> Named:
        vocabulary = self.config["vocab_size"], self.hidden
        yield "model.embed_tokens.weight", self.normal("embedding", *vocabulary).mul_(16)
        yield "lm_head.weight", self.normal("head", *vocabulary).div_(self.hidden**0.5)
        yield "model.norm.weight", self._ones(self.hidden)
        for layer in range(self.config["num_hidden_layers"]):
            experts = self._gpt_oss(layer) if self.is_gpt_oss else self._experts(layer)
            for part in self._attention(layer), self._around_experts(layer), experts:
                for name, tensor in part:
                    yield f"model.layers.{layer}.{name}", tensor

    def _ones(self, size: int) -> Tensor:
        return torch.ones(size, dtype=torch.bfloat16, device=self.device)

    def _linears(self, layer: int, prefix: str, *names: str) -> Named:
        for name in names:
            for suffix, tensor in self.linear(layer, name).stored.items():
                yield f"{prefix}.{name}_proj.{suffix}", tensor[0]

    def _attention(self, layer: int) -> Named:
        config, kind = self.config, self.config["model_type"]
        yield "input_layernorm.weight", self._ones(self.hidden)
        for name, tensor in self._linears(layer, "self_attn", *"qkvo"):
            yield name, tensor
            has_bias = self.is_gpt_oss or (kind == "qwen2_moe" and "o_proj" not in name)
            if has_bias and name.endswith(".weight"):
                yield name.replace("weight", "bias"), self._ones(len(tensor)) * 0
        if kind == "qwen3_moe":
            for name in "qk":
                yield f"self_attn.{name}_norm.weight", self._ones(config["head_dim"])
        if self.is_gpt_oss:
            yield "self_attn.sinks", self._ones(config["num_attention_heads"])

    def _around_experts(self, layer: int) -> Named:
        yield "post_attention_layernorm.weight", self._ones(self.hidden)
        yield f"mlp.{'router' if self.is_gpt_oss else 'gate'}.weight", self.router(layer)
        if self.is_gpt_oss:
            yield "mlp.router.bias", self._ones(self.experts) * 0
        if self.shared:
            yield from self._linears(layer, "mlp.shared_expert", "gate", "up", "down")
            yield "mlp.shared_expert_gate.weight", self.shared_gate(layer)

    def _experts(self, layer: int) -> Named:
        for name in "gate", "up", "down":
            for suffix, tensor in self.expert_stack(layer, name).stored.items():
                for expert, matrix in enumerate(tensor):
                    yield f"mlp.experts.{expert}.{name}_proj.{suffix}", matrix

    def _gpt_oss(self, layer: int) -> Named:
        for fused, names in ("gate_up_proj", ["gate", "up"]), ("down_proj", ["down"]):
            stacks = [self.expert_stack(layer, name).stored for name in names]
            stored = {key: _interleaved([each[key] for each in stacks]) for key in stacks[0]}
            prefix = f"mlp.experts.{fused}"
            if self.form == "mxfp4":
                yield f"{prefix}_blocks", stored["weight"].unflatten(2, (-1, 16))
                yield f"{prefix}_scales", stored["weight_scale"]
            else:
                yield prefix, stored["weight"].mT
            yield f"{prefix}_bias", _interleaved([self.expert_bias(layer, name) for name in names])


def _interleaved(stacks: list[Tensor]) -> Tensor:
    return torch.stack(stacks, 2).flatten(1, 2)
