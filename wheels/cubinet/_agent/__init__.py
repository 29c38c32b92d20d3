"""The agent, which runs inside each Python process of a recorded or replayed command.

It reports work that leaves no file, gives a disk cache to JITs that have none, and takes this
machine's paths out of their keys. It changes functions in memory when their modules are imported,
and never an installed file. A hook that does not find what it expects stays off, and says so.

The `cubinet` command holds a copy of this package, which it puts on PYTHONPATH as `cubinet_agent`.
All imports within the package are therefore relative, and it needs nothing but Python's library.
"""

import sys

from .imports import ImportWatcher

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


def start() -> None:
    """Hooks the modules that have been imported, and the others when they are."""
    if any(type(finder).__name__ == ImportWatcher.__name__ for finder in sys.meta_path):
        return
    watcher = ImportWatcher(_HOOKS)
    sys.meta_path.insert(0, watcher)
    for name in _HOOKS.keys() & sys.modules.keys():
        watcher.apply(name, sys.modules[name])
