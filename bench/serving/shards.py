"""Loads one rank's share of a small model, with vLLM's own loader, in a process of one rank."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from architectures import write_model
from checkpoint import Checkpoint, Shard
from loader import SeededLoader
from vllm import EngineArgs
from vllm.config import set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.model_executor.model_loader import get_model
from vllm.model_executor.models.registry import ModelRegistry


def register_class(checkpoint: Checkpoint) -> None:
    """Otherwise vLLM inspects the model's class in a new process, which imports vLLM again."""
    (name,) = checkpoint.config["architectures"]
    ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())


def config_for(checkpoint: Checkpoint, shard: Shard, **arguments: Any) -> Any:
    register_class(checkpoint)
    arguments = {
        "load_format": "seeded",
        "dtype": "bfloat16",
        "skip_tokenizer_init": True,
        "enforce_eager": True,
        "attention_backend": "TRITON_ATTN",
        "max_num_batched_tokens": 4096,
    } | arguments
    with tempfile.TemporaryDirectory() as folder:
        model = write_model(Path(folder), checkpoint.config, checkpoint.form)
        config = EngineArgs(str(model), **arguments).create_engine_config()
    # Set afterwards, since vLLM would look for that many GPUs.
    config.parallel_config.enable_expert_parallel = shard.by_expert
    return config


def start_groups() -> None:
    if not parallel_state.model_parallel_is_initialized():
        store = f"file://{tempfile.mkdtemp()}/store"
        parallel_state.init_distributed_environment(1, 0, store, 0, "gloo")
        parallel_state.initialize_model_parallel(backend="gloo")


def groups_of_ranks() -> list[Any]:
    """The groups over which a `Shard` divides the model."""
    return [parallel_state.get_tp_group(), parallel_state.get_ep_group()]


@contextlib.contextmanager
def loaded(checkpoint: Checkpoint, shard: Shard, config: Any) -> Iterator[Any]:
    """The sum over the ranks is left out, so each layer gives this rank's part of its result."""
    SeededLoader.checkpoint = checkpoint
    with set_current_vllm_config(config), contextlib.ExitStack() as undo:
        start_groups()
        for group in groups_of_ranks():
            undo.callback(vars(group).update, {"world_size": 1, "rank_in_group": 0})
            group.world_size, group.rank_in_group = shard.ranks, shard.rank
            group.all_reduce = lambda tensor: tensor
        yield get_model(vllm_config=config)
