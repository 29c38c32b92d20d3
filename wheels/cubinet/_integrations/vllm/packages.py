"""Which layers of a model cubinet may take, going by the Python package that defines the model.

The models in `vllm.model_executor.models` only call their layers. Each package in `vllm.models` may
have kernels of its own that read a layer's weights, which no comparison of that layer would show.
"""

import functools
from typing import Any, Literal

from cubinet._integrations.serving.decisions import decline_if

Kind = Literal["experts", "linear"]

_BOTH: tuple[Kind, ...] = "experts", "linear"
_NOT_READ: dict[str, tuple[Kind, ...]] = {
    **dict.fromkeys(("beam", "common", "deepseek_v32", "deepseek_v4", "dots3_note"), _BOTH),
    **dict.fromkeys(("hy_v4", "hy_v4_flash", "minicpm5_moe", "mistral", "nemotron_h"), _BOTH),
    **dict.fromkeys(("qwen3_5", "qwen4_exp", "step5"), _BOTH),
    # These read experts only after they have found vLLM's Blackwell or Marlin kernels on them.
    **dict.fromkeys(("deepseek_v41", "kimi_k3", "minimax_m3"), ("experts",)),
    **dict.fromkeys(("ergo", "flint", "glm5next", "inkling", "inkling2"), ()),
    **dict.fromkeys(("muse_spark", "nemotron_shortcut", "zaya"), ()),
}


def check(model: Any, kind: Kind) -> None:
    home = type(model).__module__
    decline_if(not home.startswith("vllm."), f"the model's package, {home}, is unknown")
    for package in _packages_of(frozenset(map(type, model.modules()))):
        decline_if(package not in _NOT_READ, f"the model's package, {package}, is unknown")
        decline_if(
            kind not in _NOT_READ[package], "the model has kernels of its own that read the weights"
        )


@functools.cache
def _packages_of(classes: frozenset[type]) -> list[str]:
    modules = {base.__module__ for each in classes for base in each.__mro__}
    return sorted({name.split(".")[2] for name in modules if name.startswith("vllm.models.")})
