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
_SECONDS = 60  # for a process that never uses the GPU


def collect_seldom(torch: Any) -> None:
    usual = gc.get_threshold()
    if sys.modules.keys().isdisjoint({"vllm", "sglang"}) or usual[0] not in _DEFAULT_THRESHOLDS:
        return
    deadline = time.monotonic() + _SECONDS

    def restore() -> None:
        if restore_when_due in gc.callbacks:
            gc.callbacks.remove(restore_when_due)
            if gc.get_threshold()[0] == _THRESHOLD:
                gc.set_threshold(usual[0])

    def restore_when_due(*_: object) -> None:
        if time.monotonic() > deadline:
            restore()

    when_cuda_starts = torch.cuda._lazy_call
    gc.callbacks.append(restore_when_due)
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
