"""Has the installed SGLang build and load real models, as it would for a Hopper GPU."""

import contextlib
import tempfile
import types
from pathlib import Path

import hopper
import machine
import pytest
import reference
import torch
from architectures import write_model
from checkpoint import Shard
from cubinet._integrations.sglang import loading
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.layers.moe.utils import initialize_moe_config
from sglang.srt.model_executor.model_runner_components import load_model_utils
from sglang.srt.model_loader import loader
from sglang.srt.runtime_context import get_model, get_parallel
from sglang.srt.utils.torch_memory_saver_adapter import TorchMemorySaverAdapter
from sglang.test.test_utils import publish_build_topology
from tiny import checkpoint_of

WHOLE = Shard()
DEVICE = torch.device(machine.DEVICE)


def group_of(rank, ranks):
    """SGLang's own groups need a GPU. Nothing is summed over these."""
    place = {
        "rank_in_group": rank,
        "world_size": ranks,
        "is_first_rank": True,
        "is_last_rank": True,
    }
    return types.SimpleNamespace(**place, cpu_group=None)


def fusion_for(config):
    """Since 1.0, the model's runner decides whether shared experts join the routed ones."""
    if not hasattr(loader, "resolve_model_shared_experts"):
        return contextlib.nullcontext()
    decision = loader.resolve_model_shared_experts(config, LoadConfig())
    return get_model().override(shared_experts=decision)


@contextlib.contextmanager
def loaded(checkpoint, shard=WHOLE, change=lambda model: None, load_format="auto", **options):
    """One rank's model. `change` gets it when its weights are loaded, before the plug-in does."""
    sizes = {"tp_size": shard.ranks, "ep_size": shard.ranks if shard.by_expert else 1}
    publish_build_topology(world_rank=shard.rank, device="cuda", **sizes, **options)
    initialize_moe_config()
    get_parallel().override_permanently(
        tp_group=group_of(shard.rank, shard.ranks), pp_group=group_of(0, 1)
    )
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), checkpoint.config, checkpoint.form)
        config = ModelConfig(folder, dtype="bfloat16")

    def weights(self, config, model):
        yield from checkpoint.tensors()
        change(model)

    place = contextlib.nullcontext() if machine.HAS_GPU else hopper.OnTheCpu()
    with pytest.MonkeyPatch.context() as patch, place, torch.no_grad(), fusion_for(config):
        patch.setattr(loader.DefaultModelLoader, "_get_all_weights", weights)
        yield load_model_utils.load_model_with_memory_saver(
            model_config=config,
            load_config=LoadConfig(load_format),
            device=machine.DEVICE,
            gpu_id=0,
            memory_saver_adapter=TorchMemorySaverAdapter.create(False),
            is_draft_worker=False,
        ).model


def decided(name, change=lambda model: None, **options):
    """The log's line. SGLang converts no layer, since its own kernels may need a GPU for that."""
    lines = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loader, "_modules_with_quant_method", lambda model: ())
        patch.setattr(loading.logger, "filters", [lambda line: lines.append(line.getMessage())])
        with loaded(checkpoint_of(name), change=change, **options):
            return lines[-1]


def experts_of(model):
    return model.model.layers[0].mlp.experts


def run_experts(model, checkpoint, x, physical=lambda ids: ids, scale=1):
    weights, ids = reference.choices(checkpoint, x)
    logits = x @ checkpoint.router(0).T
    choices = StandardTopKOutput(weights * scale, physical(ids).int(), logits)
    return experts_of(model)(x.clone(), choices)


def assert_right(model, checkpoint, shard=WHOLE, **options):
    for count in 3, 40:  # the kernels differ
        x = reference.tokens_for(checkpoint, count)
        result = run_experts(model, checkpoint, x, **options)
        machine.assert_close(result, reference.experts(checkpoint, shard, x), checkpoint)
