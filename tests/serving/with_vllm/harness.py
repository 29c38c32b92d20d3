"""Has the installed vLLM build and load real models, as it would for a Hopper GPU."""

import contextlib
import types

import machine
import pytest
import reference
import shards
import torch
from checkpoint import Shard
from cubinet._integrations.vllm import loading
from cubinet._integrations.vllm.context import forward_context
from loader import SeededLoader
from tiny import checkpoint_of
from vllm import plugins
from vllm.config import set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.model_executor.model_loader import base_loader

WHOLE, SECOND_BY_EXPERT = Shard(), Shard(1, 2, by_expert=True)


def config_for(checkpoint, shard=WHOLE, **arguments):
    config = shards.config_for(checkpoint, shard, **arguments)
    config.load_config.device = machine.DEVICE
    return config


@contextlib.contextmanager
def loaded(checkpoint, shard=WHOLE, config=None, change=lambda model: None):
    """`change` gets the model when its weights are loaded, before the plug-in does."""
    load = SeededLoader.load_weights

    def load_and_change(self, model, model_config):
        load(self, model, model_config)
        change(model)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SeededLoader, "load_weights", load_and_change)
        config = config or config_for(checkpoint, shard)
        with shards.loaded(checkpoint, shard, config) as model, torch.no_grad():
            yield model


@contextlib.contextmanager
def second_of_two_data_parallel_ranks(checkpoint, config=None, **options):
    """The first rank has the same tokens in reverse order. Only the transport is replaced."""
    shard = SECOND_BY_EXPERT
    config = config or config_for(checkpoint, shard)
    with set_current_vllm_config(config):
        shards.start_groups()
    data, experts = parallel_state.get_dp_group(), parallel_state.get_ep_group()

    def gathered(own):
        rows = own.contiguous().view(torch.uint8)
        return torch.cat([rows.flip(0), rows]).view(own.dtype)

    def dispatch(*tensors, extra_tensors=None, **_):
        extras = [list(map(gathered, extra_tensors))] if extra_tensors else []
        return *map(gathered, tensors), *extras

    def combine(both, *output, **_):
        first, second = both.chunk(2)
        mean = (first.flip(0) + second) / 2
        return output[0].copy_(mean) if output else mean

    manager = types.SimpleNamespace(all2all_manager=types.SimpleNamespace(world_size=2))
    transport = {"dispatch": dispatch, "combine": combine, "combine_into_output": combine}
    transport |= {"device_communicator": manager, "allocate_combine_input": lambda *_, **__: None}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in transport.items():
            patch.setattr(experts, name, value, raising=False)
        patch.setattr(data, "world_size", 2)
        patch.setattr(data, "rank_in_group", 1)
        config.parallel_config.data_parallel_size = 2
        # Two ranks of experts, from data parallelism alone.
        patch.setattr(shards, "groups_of_ranks", lambda: [experts])
        with loaded(checkpoint, shard, config, **options) as model:
            yield model, shard


def decided(name, change=lambda model: None, sizes=(), configure=lambda config: None, **arguments):
    """The log's line. vLLM converts no layer, since its own kernels would need a GPU for that."""
    checkpoint = checkpoint_of(name, **dict(sizes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base_loader, "process_weights_after_loading", lambda *_: None)
        patch.setattr(plugins, "plugins_loaded", False)
        config = config_for(checkpoint, **arguments)
        configure(config)
        with loaded(checkpoint, config=config, change=change):
            return loading._logged[-1]


def experts_of(model):
    return model.model.layers[0].mlp.experts.routed_experts


def run_experts(model, checkpoint, x, physical=lambda ids: ids):
    """Through vLLM's runner, with the router's kernels replaced."""
    runner = model.model.layers[0].mlp.experts
    logits = x @ checkpoint.router(0).T
    weights, ids = reference.choices(checkpoint, x)
    runner.gate = None
    runner.router.select_experts = lambda **_: (weights, physical(ids).int())
    with forward_context():
        return runner._forward_impl(x.clone(), logits, None)


def assert_right(model, checkpoint, shard=WHOLE, **options):
    for count in 3, 40:  # the kernels differ
        x = reference.tokens_for(checkpoint, count)
        result = run_experts(model, checkpoint, x, **options)
        machine.assert_close(result, reference.experts(checkpoint, shard, x), checkpoint)
