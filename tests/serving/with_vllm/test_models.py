"""Builds each model in the manual's table, with no weights, and checks the table's words."""

import json
from pathlib import Path

import hopper
import pytest
import shards
import torch
from cubinet._integrations.vllm import loading
from models import MODELS
from vllm import EngineArgs
from vllm.config import set_current_vllm_config
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models.registry import ModelRegistry
from vllm.utils.torch_utils import set_default_torch_dtype

MANUAL = Path(__file__).parents[3] / "docs/reference/serving.md"


def table():
    section = MANUAL.read_text().partition("## Well-known models")[2].partition("\n## ")[0]
    lines = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    return {name.strip(): [cell.strip() for cell in cells] for name, *cells in lines[2:]}


def cell(decisions, layers):
    is_taken = any(kind.endswith(layers) for kind in decisions.taken)
    reasons = "; ".join(reason for kind, reason in decisions.left if kind.endswith(layers))
    if not reasons:
        return "Taken" if is_taken else "None"
    return f"Taken, but for those where {reasons}" if is_taken else f"Left: {reasons}"


def test_the_table_has_every_model():
    assert list(table()) == list(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_the_table_says_which_layers_are_taken(name, monkeypatch, tmp_path):
    for kind in "Stream", "Event":
        monkeypatch.setattr(torch.cuda, kind, hopper.Inert)
    (tmp_path / "config.json").write_text(json.dumps(MODELS[name]))
    (architecture,) = MODELS[name]["architectures"]
    ModelRegistry.register_model(architecture, ModelRegistry.models[architecture].load_model_cls())
    backend = "auto"
    if name == "DeepSeek-V4.1":  # which would ask the GPU for Humming's sake, and compile a kernel
        backend = "marlin"
        preparation = "vllm.models.deepseek_v41.nvidia.model.prepare_ampere_mhc"
        monkeypatch.setattr(preparation, lambda *_: None, raising=False)
    config = EngineArgs(
        str(tmp_path),
        dtype="bfloat16",
        skip_tokenizer_init=True,
        language_model_only=True,
        enforce_eager=True,
        linear_backend=backend,
        max_model_len=1024,
        max_num_batched_tokens=1024,
    ).create_engine_config()
    with set_current_vllm_config(config), set_default_torch_dtype(torch.bfloat16):
        shards.start_groups()
        with hopper.OnTheCpu(), torch.device("meta"):
            model = initialize_model(config)
        decisions, _ = loading.take_layers(model, config)
    kinds = [*decisions.taken, *(kind for kind, _ in decisions.left)]
    (form,) = {kind.removesuffix(" expert") for kind in kinds if kind.endswith("expert")}
    assert table()[name] == [form, cell(decisions, "expert"), cell(decisions, "linear")]
