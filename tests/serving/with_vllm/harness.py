"""Has the installed vLLM build and load real models, as it would for a Hopper GPU."""

import contextlib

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
from vllm.model_executor.model_loader import base_loader

WHOLE = Shard()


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
