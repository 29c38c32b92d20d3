"""vLLM's load_format="seeded", which hands a `Checkpoint` to the model's own `load_weights`."""

from typing import Any

import torch
from checkpoint import Checkpoint
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.base_loader import BaseModelLoader


@register_model_loader("seeded")
class SeededLoader(BaseModelLoader):  # type: ignore[misc]
    checkpoint: Checkpoint
    # Later layers use these layers' experts in turn, so that many deep models fit on one GPU.
    distinct_layers = 1 << 30

    def download_model(self, model_config: Any) -> None:
        """There is nothing to fetch."""

    def load_model(self, *arguments: Any, **named: Any) -> Any:
        made: list[Any] = []

        def share(parent: Any, name: str, child: Any) -> Any:
            if not isinstance(parent, MoERunner) or name != "routed_experts":
                return child
            made.append(child if len(made) < self.distinct_layers else made[-self.distinct_layers])
            return made[-1]

        with torch.nn.modules.module.register_module_module_registration_hook(share):
            return super().load_model(*arguments, **named)

    def load_weights(self, model: Any, model_config: Any) -> None:
        model.load_weights(self.checkpoint.tensors(self.distinct_layers))
