"""cubinet as one of SGLang's MoE runners.

The dispatcher has by then turned each id into an index among this GPU's experts, or -1.
"""

import functools
from typing import Any

from sglang.srt.layers.moe.moe_runner.base import DispatchMoeRunnerCore
from sglang.srt.layers.moe.moe_runner.runner import MoeRunner, register_moe_runner_core
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput
from sglang.srt.layers.moe.utils import resolve_moe_runner_backend

from cubinet._integrations.serving.experts import scale_input


class CubinetRunnerCore(DispatchMoeRunnerCore):  # type: ignore[misc]
    @property
    def runner_backend(self) -> Any:
        return _backend()

    def run_from_dispatch(
        self, dispatch_output: Any, quant_info: Any, runner_config: Any, hooks: None = None
    ) -> Any:
        """`quant_info` is the layer, whose parameters say all about their format."""
        experts, choices = quant_info.quant_method.cubinet, dispatch_output.topk_output
        x, weights = dispatch_output.hidden_states, choices.topk_weights
        if experts.problem.scales_input:
            x, weights = scale_input(x, weights)
        if runner_config.routed_scaling_factor not in (None, 1):
            weights = weights * runner_config.routed_scaling_factor
        # Never in place, though SGLang allows it: shared experts may read x on another stream.
        return StandardCombineInput(experts.run(quant_info, x, choices.topk_ids, weights))


@functools.cache
def _backend() -> Any:
    register_moe_runner_core("cubinet", CubinetRunnerCore)
    return resolve_moe_runner_backend("cubinet")


def make_runner(config: Any) -> Any:
    return MoeRunner(_backend(), config)
