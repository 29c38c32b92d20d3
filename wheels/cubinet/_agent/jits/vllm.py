"""vLLM: finds its compiled model under any HOME, and with any toolkit or none."""

import os
from typing import Any

from ..patching import Function, around

# Some releases hash these variables' defaults, which lie in HOME. Recordings are keyed by these.
_DEFAULTS = {"VLLM_CONFIG_ROOT": "/dev/null/vllm", "VLLM_XLA_CACHE_PATH": "/dev/null/xla"}


def hook_key(envs: Any) -> None:
    @around(envs, "compile_factors")
    def list_factors(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        steady = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
        factors = original(*args, **kwargs)
        return {name: (steady | {"CUDA_HOME": None}).get(name, v) for name, v in factors.items()}
