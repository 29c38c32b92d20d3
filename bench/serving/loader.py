"""vLLM's load_format="seeded", which hands a `Checkpoint` to the model's own `load_weights`."""

from typing import Any

from checkpoint import Checkpoint
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.base_loader import BaseModelLoader


@register_model_loader("seeded")
class SeededLoader(BaseModelLoader):  # type: ignore[misc]
    checkpoint: Checkpoint

    def download_model(self, model_config: Any) -> None:
        """There is nothing to fetch."""

    def load_weights(self, model: Any, model_config: Any) -> None:
        model.load_weights(self.checkpoint.tensors())
