"""The agent, which runs inside each Python process of a recorded or replayed command.

It reports work that leaves no file, gives a disk cache to JITs that have none, takes this machine's
paths out of their keys, and shortens a server's start. It changes functions in memory when their
modules are imported, and never an installed file. A hook that does not find what it expects stays
off, and says so.

The `cubinet` command holds a copy of this package, which it puts on PYTHONPATH as `cubinet_agent`.
All imports within the package are therefore relative, and it needs nothing but Python's library.
"""

import sys

from . import shortcuts
from .command import report, settings
from .imports import Hook, ImportWatcher

# The hook for each module, as a file of this package and a function in it.
_HOOKS = {
    "subprocess": "processes:hook_subprocess",
    "cuda.bindings.nvrtc": "processes:hook_nvrtc",
    "cutlass.base_dsl.compiler": "jits.cute_dsl:cache_compiles",
    "flashinfer.jit.cute_dsl_core": "jits.flashinfer:hook_keys",
    "sglang.kernels.jit.utils.compile.cache": "jits.sglang:hook_cache",
    "torch._dynamo.debug_utils": "jits.inductor:hide_variables",
    "torch._functorch._aot_autograd.autograd_cache": "jits.inductor:key_own_operators",
    "torch._inductor.codecache": "jits.inductor:skip_precompiling",
    "torch._inductor.compile_fx": "jits.inductor:report_bypasses",
    "torch._inductor.cpu_vec_isa": "jits.inductor:cache_probes",
    "triton.compiler.compiler": "jits.triton:report_compiles",
    "triton.runtime.autotuner": "jits.triton:cache_tuning",
    "triton.runtime.build": "jits.triton:hook_host_keys",
    "tvm_ffi.cpp.extension": "jits.tvm_ffi:hook_keys",
    "vllm.envs": "jits.vllm:hook_key",
}


def _warn(hook: Hook, error: Exception) -> None:
    report(
        "warning",
        f"this release of {hook.module} is not what cubinet expects ({error}), so its hook"
        f" {hook.function} is off. Work there may be done again, or go unseen. Upgrade cubinet.",
    )


def start() -> None:
    """Hooks the modules that have been imported, and the others when they are."""
    if any(type(finder).__name__ == ImportWatcher.__name__ for finder in sys.meta_path):
        return
    hooks = shortcuts.hooks() + [Hook(module, place, _warn) for module, place in _HOOKS.items()]
    if settings().explains:
        from . import timeline

        hooks += timeline.hooks()
    imported = [hook for hook in hooks if hook.module in sys.modules]
    sys.meta_path.insert(0, ImportWatcher(hooks))
    for hook in imported:
        hook.apply(sys.modules[hook.module])
