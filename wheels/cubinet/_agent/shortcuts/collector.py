"""Spares the garbage collector the million objects that a server's imports make.

They are next to no garbage. Whatever is made once CUDA has started is collected as usual, since
garbage could then hold the GPU's memory.
"""

import gc
import sys
import time
from typing import Any

from ..patching import Function, around

_DEFAULT_THRESHOLDS = 700, 2000  # before Python 3.13, and since
_THRESHOLD = 100_000
_IMMORTAL = 1000  # Python 3.12 freezes a few hundred objects itself; a program freezes far more
_SECONDS = 60  # for a process that never uses the GPU


def collect_seldom(torch: Any) -> None:
    usual = gc.get_threshold()
    if sys.modules.keys().isdisjoint({"vllm", "sglang"}) or usual[0] not in _DEFAULT_THRESHOLDS:
        return
    deadline = time.monotonic() + _SECONDS
    imports_under_way = sys.modules["_frozen_importlib"]._module_locks

    def restore() -> None:
        if on_collection in gc.callbacks:
            gc.callbacks.remove(on_collection)
            if gc.get_threshold()[0] == _THRESHOLD:
                gc.set_threshold(usual[0])

    def on_collection(phase: str, _: object) -> None:
        if time.monotonic() > deadline:
            restore()
        elif phase == "start" and imports_under_way and gc.get_freeze_count() < _IMMORTAL:
            # This moves the young objects to the oldest generation, and scans none of them.
            gc.freeze()
            gc.unfreeze()

    when_cuda_starts = torch.cuda._lazy_call
    gc.callbacks.append(on_collection)
    gc.set_threshold(_THRESHOLD)
    when_cuda_starts(restore)


def skip_imported(gpu_worker: Any) -> None:
    """vLLM freezes and thaws the whole heap several times as it starts, and scans it each time."""
    freeze, unfreeze = gc.freeze, gc.unfreeze
    has_started_cuda = gpu_worker.torch.cuda.is_initialized

    @around(gpu_worker.Worker, "compile_or_warm_up_model")
    def warm_up(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        finally:
            if gc.freeze is not freeze:
                gc.freeze, gc.unfreeze = freeze, unfreeze
                freeze()  # as vLLM has just asked

    @around(gpu_worker.Worker, "init_device")
    def set_up(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if not has_started_cuda():
            freeze()
            gc.freeze = gc.unfreeze = lambda: None
        return original(*args, **kwargs)
