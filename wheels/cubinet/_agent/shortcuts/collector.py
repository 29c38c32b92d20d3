"""Has Python look for garbage seldom while a server imports its modules.

Imports make a million objects and next to no garbage. The usual pace returns before any tensor can
be on the GPU, where garbage would cost memory.
"""

import gc
import sys
import time
from typing import Any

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
