import functools
import gc
from importlib.metadata import version

import hopper
import machine
import on_cpu
import pytest

if not machine.HAS_GPU:
    hopper.pretend_for_vllm()

import torch  # noqa: E402
from cubinet._integrations.vllm import linear, loading, logger, router  # noqa: E402
from vllm import envs, plugins  # noqa: E402
from vllm.model_executor.model_loader import base_loader  # noqa: E402
from vllm.v1.worker.workspace import init_workspace_manager  # noqa: E402

# The manual's table of models, and the dequantisers, are those of this release and later ones.
if [int(part) for part in version("vllm").split(".")[:2]] < [0, 36]:
    collect_ignore = ["test_models.py", "test_formats.py"]

    def pytest_collection_modifyitems(items):
        """An earlier release may keep these two formats, and converts them only on a GPU."""
        kept = "nvfp4-compressed", "int4-fp8"
        items[:] = [item for item in items if not any(name in item.name for name in kept)]


@pytest.fixture(scope="session", autouse=True)
def started():
    init_workspace_manager(torch.device(machine.DEVICE, 0))
    gc.freeze()  # vLLM collects garbage in each load, which is slow after all its imports


def replace_routing_kernels(monkeypatch):
    """cubinet's, and those that vLLM's router would launch."""

    def top_k(scoring, weights, ids, _, logits, normalize, is_padding=None):
        found = on_cpu.top_k_of(logits, ids.shape[1], scoring, normalize, is_padding)
        ids.copy_(found[0])
        weights.copy_(found[1])

    monkeypatch.setattr(router, "moe_gate", on_cpu.moe_gate)
    for scoring in "softmax", "sigmoid":
        monkeypatch.setattr(f"vllm._custom_ops.topk_{scoring}", functools.partial(top_k, scoring))


@pytest.fixture(autouse=True)
def log(monkeypatch):
    """Turns the plug-in on as a user does, and gives the lines that it logs."""
    monkeypatch.setenv("CUBINET_SERVE", "1")
    monkeypatch.setenv("VLLM_DISABLE_SHARED_EXPERTS_STREAM", "1")
    monkeypatch.setattr(plugins, "plugins_loaded", False)
    monkeypatch.setattr(envs, "environment_variables", dict(envs.environment_variables))
    convert = base_loader.process_weights_after_loading
    monkeypatch.setattr(base_loader, "process_weights_after_loading", convert)
    monkeypatch.setattr(loading, "_logged", [])
    machine.use_operators(monkeypatch, loading, linear)
    if not machine.HAS_GPU:
        replace_routing_kernels(monkeypatch)
    return machine.capture_log(monkeypatch, logger)
