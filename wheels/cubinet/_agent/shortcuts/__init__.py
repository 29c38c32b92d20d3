"""Shortcuts: ways to a server's first token that take less time.

Each has a name, by which CUBINET_DISABLE turns it off. One that meets a release or a setting that
it does not know steps aside. `explain` adds a line to the output of `run --explain`.
"""

from __future__ import annotations

import os

from ..command import report
from ..imports import Hook

# For each shortcut, the modules that it hooks, and with which function of which file.
_SHORTCUTS = {
    "bytecode": {"importlib": "bytecode:cache_bytecode"},
    "gc": {
        "torch": "collector:collect_seldom",
        "vllm.v1.worker.gpu_worker": "collector:skip_imported",
    },
    "fork": {
        "vllm.entrypoints.common.startup": "fork:note_default",
        "vllm.v1.engine.utils": "fork:fork_engines",
        "vllm.v1.executor.multiproc_executor": "fork:fork_workers",
    },
    "tokenizer": {"vllm.v1.engine.async_llm": "tokenizer:copy_while_waiting"},
    "weights": {"vllm.model_executor.model_loader.weight_utils": "weights:stage_weights"},
    "sweep": {"sglang.srt.layers.deep_gemm_wrapper.compile_utils": "sweep:thin_out"},
    "graphs": {
        "vllm.v1.engine.core": "graph_turns:defer_graphs",
        "vllm.v1.worker.gpu_worker": "graphs:serve_engine",
    },
}


def explain(shortcut: str, text: str) -> None:
    report("note", f"{shortcut}: {text}")


def _step_aside(hook: Hook, error: Exception) -> None:
    for name, places in _SHORTCUTS.items():
        if places.get(hook.module, "").endswith(f":{hook.function}"):
            explain(name, f"not used, because this release of {hook.module} is unknown ({error})")


def hooks() -> list[Hook]:
    disabled = set(os.environ.get("CUBINET_DISABLE", "").replace(",", " ").split())
    for name in disabled - {*_SHORTCUTS, "all"}:
        known = ", ".join(_SHORTCUTS)
        report("warning", f"CUBINET_DISABLE names '{name}', which is none of: {known}, all.")
    return [
        Hook(module, f"shortcuts.{place}", _step_aside)
        for name, places in _SHORTCUTS.items()
        if disabled.isdisjoint({name, "all"})
        for module, place in places.items()
    ]
