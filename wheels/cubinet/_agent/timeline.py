"""Tells `cubinet run --explain` what each process is doing, until the server listens."""

import os
import threading
import time
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from .command import report
from .imports import Hook
from .patching import Function, around

_IMPORTS = "import Python modules"
# For each module, its functions that are phases of a start. A release may lack any of them.
_PHASES = {
    "vllm.engine.arg_utils": {"EngineArgs.create_engine_config": "read the model's configuration"},
    "vllm.renderers.registry": {"renderer_from_config": "load the tokenizer"},
    "vllm.v1.worker.gpu_worker": {
        "Worker.init_device": "set the GPU up",
        "Worker.load_model": "load the weights",
        "Worker.determine_available_memory": "load the compiled model, and profile its memory",
        "Worker.compile_or_warm_up_model": "load kernels, and warm up",
    },
    "vllm.v1.worker.gpu.model_runner": {"GPUModelRunner.capture_model": "capture CUDA graphs"},
    "sglang.srt.model_executor.model_runner": {
        "ModelRunner.init_torch_distributed": "set the GPU up",
        "ModelRunner.load_model": "load the weights",
        "ModelRunner.init_cuda_graphs": "capture CUDA graphs",
    },
}
_open_phases = [""]


def _mark(label: str) -> None:
    report("phase", repr(time.time()), str(os.getpid()), label)


def _time(owner: Any, name: str, label: str) -> None:
    @around(owner, name)
    def run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # An import counts towards the phase that needs it.
        is_nested = label == _IMPORTS and len(_open_phases) > 1
        if is_nested or threading.current_thread() is not threading.main_thread():
            return original(*args, **kwargs)
        _open_phases.append(label)
        _mark(label)
        try:
            return original(*args, **kwargs)
        finally:
            _open_phases.pop()
            _mark(_open_phases[-1])


def time_imports(_: ModuleType) -> None:
    _time(SourceFileLoader, "exec_module", _IMPORTS)


def time_phases(module: ModuleType) -> None:
    for path, label in _PHASES[module.__name__].items():
        owner, _, name = path.rpartition(".")
        holder = getattr(module, owner, None) if owner else module
        if hasattr(holder, name):
            _time(holder, name, label)


def mark_listening(uvicorn: Any) -> None:
    @around(uvicorn.Server, "main_loop")
    def serve(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        report("listening", repr(time.time()))
        return original(*args, **kwargs)


def _note(hook: Hook, error: Exception) -> None:
    report("note", f"this release of {hook.module} cannot be timed ({error})")


def hooks() -> list[Hook]:
    places = dict.fromkeys(_PHASES, "timeline:time_phases")
    places |= {"importlib": "timeline:time_imports", "uvicorn.server": "timeline:mark_listening"}
    return [Hook(module, place, _note) for module, place in places.items()]
