"""The `colonels` back end of FlashInfer 0.7.8, which fuses both GEMMs and adds with atomics."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from experts import Batch, Experts
from flashinfer import fused_moe
from timing import microseconds
from torch import Tensor


def _ups_first(stacked: Tensor) -> Tensor:
    return stacked.view(torch.uint8).roll(stacked.shape[1] // 2, 1).view(stacked.dtype)


def colonels_layer(
    experts: Experts, tokens: Sequence[int]
) -> Callable[[Batch], Callable[[], Tensor]]:
    """Each count of tokens gets the tactic that is fastest on its first batch.

    The back end takes FP8 tokens, so their quantising is not timed, though cubinet's is.
    """
    model, format, gate_up, down = experts
    if model.gpt_oss:
        raise NotImplementedError("colonels has neither biases nor gpt-oss's activation")
    backend: Any = fused_moe.ColonelsBf16Config()
    quant, scales = fused_moe.QuantConfig(), {}
    if gate_up.scales is not None:
        backend = fused_moe.ColonelsFp8BlockConfig()
        blocks = fused_moe.QuantFormat.DeepSeekFp8
        quant = fused_moe.QuantConfig(weight=blocks, activation=blocks)
        scales = {"w1_scale": _ups_first(gate_up.scales), "w2_scale": down.scales}
    config = fused_moe.MoEConfig(
        routing=fused_moe.RoutingConfig(model.experts, model.top_k),
        quant=quant,
        experts=fused_moe.ExpertConfig(model.intermediate),
        backend=fused_moe.BackendOptions((backend,)),
        execution=fused_moe.ExecutionConfig(tune_max_num_tokens=max(tokens)),
    )
    prepared = backend.prepare_weights(
        _ups_first(gate_up.values),
        down.values,
        num_local_experts=model.experts,
        hidden_size=model.hidden,
        intermediate_size=model.intermediate,
        **scales,
    )
    (runner,) = fused_moe.MoELayer(config).runners
    weights = fused_moe.MoEWeightPack({runner.backend_key: prepared})
    fastest: dict[int, Any] = {}

    def bind(batch: Batch) -> Callable[[], Tensor]:
        x, x_scales = batch.x, None
        if format == "fp8":
            x, by_blocks = backend.prepare_activations(x)
            x_scales = by_blocks.T.contiguous().T  # or each call would copy them
        pack = fused_moe.MoEActivationPack(x, x_scales, batch.ids, batch.weights)
        inputs = runner.pack_inputs(pack, weights)
        if len(x) not in fastest:

            def time_of(tactic: Any) -> float:
                return microseconds(lambda _: runner.forward(inputs, tactic), 2, replays=3, rest=0)

            fastest[len(x)] = min(runner.get_valid_tactics(inputs, None), key=time_of)
        return lambda: runner.forward(inputs, fastest[len(x)])

    return bind
