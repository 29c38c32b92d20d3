"""Hooks on the ways in which Python starts a compiler."""

import os
import sys
from types import FrameType
from typing import Any

from .command import jit_of, report
from .patching import Function, around

# These JITs compile in a temporary folder, and then copy the result into the cache that this
# variable names.
_CACHES = {
    "triton": "TRITON_CACHE_DIR",
    "torch._inductor": "TORCHINDUCTOR_CACHE_DIR",
    "humming": "HUMMING_CACHE_DIR",
    "tilelang": "TILELANG_CACHE_DIR",
    "tilus": "TILUS_CACHE_DIR",
    "tvm_ffi": "TVM_FFI_CACHE_DIR",
}


def _calling_jit() -> str:
    """The JIT that will keep what the caller compiles, if any."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module = f"{frame.f_globals.get('__name__')}."
        if not module.startswith(("subprocess.", f"{__package__}.")):
            variables = (name for jit, name in _CACHES.items() if module.startswith(jit + "."))
            return jit_of(os.environ.get(next(variables, ""), ""))
        frame = frame.f_back
    return ""


def _words(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    command = args[0] if args else kwargs.get("args", ())
    if isinstance(command, str | bytes | os.PathLike):
        return os.fsdecode(command).split()
    return list(map(os.fsdecode, command)) if isinstance(command, list | tuple) else []


def hook_subprocess(subprocess: Any) -> None:
    @around(subprocess.Popen, "__init__")
    def start(original: Function, /, *args: Any, **kwargs: Any) -> None:
        words = _words(args[1:], kwargs)
        if jit := _calling_jit():
            report("kept", jit, *words)
        # PATH cannot lead to a stand-in where a variable such as CXX gives the compiler's path.
        if words and os.path.isabs(words[0]) and not os.access(words[0], os.X_OK):
            stand_in = f"{os.environ.get('CUBINET_TOOLS')}/bin/{os.path.basename(words[0])}"
            if os.path.exists(stand_in) and not kwargs.get("shell") and len(args) < 4:
                kwargs["executable"] = kwargs.get("executable") or stand_in
        original(*args, **kwargs)

    @around(subprocess, "run")
    def run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        words = _words(args, kwargs)
        if not words or os.path.basename(words[0]) != "ninja":
            return original(*args, **kwargs)
        from .ninja import run_unless_built

        return run_unless_built(words, kwargs, lambda: original(*args, **kwargs))


def hook_nvrtc(nvrtc: Any) -> None:
    @around(nvrtc, "nvrtcCompileProgram")
    def compile_program(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if not _calling_jit():
            report("work", "nvrtc", "kernel", "(unnamed)", "no cache that cubinet knows keeps it")
        return original(*args, **kwargs)
