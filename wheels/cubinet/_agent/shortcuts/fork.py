"""Has `vllm serve` fork its engine and workers, so that they need not import everything again.

vLLM forks when it is used as a library. Its command spawns, because a fork is not always safe.
"""

import contextlib
import ctypes
import gc
import os
import signal
import socket
import threading
from collections.abc import Iterator
from typing import Any

from ..patching import Function, around
from . import explain

_METHOD = "VLLM_WORKER_MULTIPROC_METHOD"
_may_choose = False  # whether the method is only the command's default


def note_default(startup: Any) -> None:
    @around(startup, "cli_env_setup")
    def set_up(original: Function) -> None:
        global _may_choose
        if _METHOD not in os.environ:
            _may_choose = True
            os.register_at_fork(after_in_child=_leave_the_server)
        original()


def _leave_the_server() -> None:
    """Drops what a spawned process would not have inherited, and what would harm the parent."""
    if os.environ.get(_METHOD) != "fork":
        return
    os.environ[_METHOD] = "spawn"
    # The parent's event loop would take this process's signals for its own.
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The port would go on accepting connections once the parent has closed it.
    with open(os.devnull) as nothing:
        for number in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                found = socket.socket(fileno=number)
                found.detach()
                if found.family in (socket.AF_INET, socket.AF_INET6):
                    os.dup2(nothing.fileno(), number, inheritable=False)


def _has_started_cuda() -> bool:
    """vLLM asks only PyTorch, but any library may have started the driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return not driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))  # which fails until then


def _objection(config: Any) -> str:
    try:
        from vllm.utils.numa_utils import resolve_numa_bind
    except ImportError:
        return "this release of vLLM is unknown"
    if not _may_choose:
        return f"{_METHOD} was not left to the command"
    if resolve_numa_bind(config.parallel_config):
        return "vLLM binds its processes to NUMA nodes, which needs a spawn"
    if _has_started_cuda():
        return "CUDA has been started"
    if threading.active_count() > 1:
        return f"the thread {threading.enumerate()[-1].name} may hold a lock"
    return ""


@contextlib.contextmanager
def _forking(config: Any, what: str) -> Iterator[None]:
    objection = _objection(config)
    explain("fork", f"not used for {what}, because {objection}" if objection else f"forks {what}")
    if objection:
        yield
        return
    os.environ[_METHOD] = "fork"
    gc.freeze()  # or a collection in either process would copy each page that they share
    try:
        yield
    finally:
        os.environ[_METHOD] = "spawn"


def fork_engines(utils: Any) -> None:
    @around(utils.CoreEngineProcManager, "__init__")
    def start(original: Function, /, *args: Any, **kwargs: Any) -> None:
        config = kwargs.get("vllm_config")
        with _forking(config, "the engine") if config else contextlib.nullcontext():
            original(*args, **kwargs)


def fork_workers(executor: Any) -> None:
    @around(executor.MultiprocExecutor, "_init_executor")
    def start(original: Function, self: Any) -> None:
        with _forking(self.vllm_config, "the workers"):
            original(self)
