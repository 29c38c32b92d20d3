"""The `colonels` back end of FlashInfer 0.7.8, which fuses both GEMMs and adds with atomics.

FlashInfer builds its sort of the rows from headers that it downloads. So that this runs with no
network, vLLM's sort stands in, which gives the same three arrays. Timed with no sort at all, the
back end shows the least that it could take with any.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from experts import Batch, Experts, Model, routed_batches
from flashinfer import fused_moe
from flashinfer.fused_moe.backends.colonels import runtime
from timing import Graph
from torch import Tensor

BLOCK_ROWS = 8, 16, 32, 64, 96, 128
SHARED_MEMORY = 227 << 10
SWIGLU = 0

# By layer, format and count of tokens.
FASTEST: dict[tuple[Model, str, int], Any] = {}


def _fits(tactic: Any, model: Model) -> bool:
    """Whether an FP8 tactic's stages fit in shared memory."""
    rows, width = tactic.block_m, tactic.block_n * tactic.warp_n
    scales = (rows + width // 128) * model.hidden // 32
    first = tactic.stages * rows * 128
    second = rows * (width // 2 + 528)
    return bool(tactic.stages * width * 128 + max(first, second) + scales + 2048 <= SHARED_MEMORY)


def likely_tactics(model: Model, fp8: bool, tokens: int) -> list[Any]:
    """Each of FlashInfer's hundreds of tactics takes seconds to compile.

    This keeps every kernel and width, at the heights near an expert's share of the rows. For FP8,
    it also keeps only the two deepest pipelines that fit.
    """
    share = tokens * model.top_k / model.experts
    heights = [rows for rows in BLOCK_ROWS if min(share / 2, 64) <= rows <= max(8 * share, 16)]
    kinds: dict[Any, list[Any]] = {}
    for tactic in fused_moe.get_colonels_tactics(90, fp8=fp8):
        near = tokens <= 16 if tactic.variant == "bf16_gemv" else tactic.block_m in heights
        able = tactic.supports_shape(model.hidden, model.intermediate, True)
        if near and able and (not fp8 or _fits(tactic, model)):
            kinds.setdefault(dataclasses.replace(tactic, stages=1), []).append(tactic)
    return [tactic for kind in kinds.values() for tactic in (kind[-2:] if fp8 else kind)]


def _sort(ids: Tensor, rows: int, experts: int) -> Any:
    from vllm.model_executor.layers.fused_moe.moe_align_block_size import moe_align_block_size

    return moe_align_block_size(ids, rows, experts, pad_sorted_ids=True)


def _ups_first(stacked: Tensor) -> Tensor:
    return stacked.view(torch.uint8).roll(stacked.shape[1] // 2, 1).view(stacked.dtype)


def colonels_layer(experts: Experts, sorts: bool) -> Callable[[Batch], Callable[[], Tensor]]:
    """Each count of tokens gets the likely tactic that is fastest on its first batches.

    The back end takes FP8 tokens, so their quantising is not timed, though cubinet's is.
    """
    model, format, gate_up, down = experts
    if model.gpt_oss:
        raise NotImplementedError("colonels has neither biases nor gpt-oss's activation")
    backend: Any = fused_moe.ColonelsBf16Config
    scales = {}
    if gate_up.scales is not None:
        backend = fused_moe.ColonelsFp8BlockConfig
        scales = {"w1_scale": _ups_first(gate_up.scales), "w2_scale": down.scales}
    prepared = backend.prepare_weights(
        _ups_first(gate_up.values),
        down.values,
        num_local_experts=model.experts,
        hidden_size=model.hidden,
        intermediate_size=model.intermediate,
        **scales,
    )

    def call_of(tactic: Any, batch: Batch, x: Tensor, **scales: Tensor) -> Callable[[], Any]:
        """The call gives None if the tactic cannot be launched."""
        out, zero = torch.empty_like(batch.x), batch.ids.new_zeros(1)

        def route() -> Any:
            if tactic.variant == "bf16_gemv":
                return batch.ids, zero, zero
            return _sort(batch.ids, tactic.block_m, model.experts)

        ahead = None if sorts else route()

        def call() -> Tensor | None:
            arrays = x, prepared["w1"], prepared["w2"], ahead or route(), batch.weights, out
            return out if runtime.launch(tactic, SWIGLU, *arrays, **scales) else None

        return call

    def inputs_of(batch: Batch) -> dict[str, Any]:
        if not scales:
            return {"batch": batch, "x": batch.x}
        x, by_blocks = backend.prepare_activations(batch.x)
        of_weights = {name: prepared[name] for name in scales}
        return {"batch": batch, "x": x, "x_scale": by_blocks.T.contiguous(), **of_weights}

    def search(tokens: int) -> Any:
        tactics = likely_tactics(model, bool(scales), tokens)
        runtime.precompile_kernels(tactics, SWIGLU, 90)
        inputs = [inputs_of(b) for b in routed_batches(model, tokens, 8 if tokens <= 8 else 1)]
        times = {}
        for tactic in tactics:
            calls = [call_of(tactic, **each) for each in inputs]
            if calls[0]() is not None:
                graph = Graph(lambda turn, calls=calls: calls[turn](), len(calls))  # type: ignore[misc]
                times[tactic] = graph.microseconds(3, 0, idle=0.5)
        return min(times, key=times.__getitem__)

    def bind(batch: Batch) -> Callable[[], Tensor]:
        case = model, format, len(batch.x)
        if case not in FASTEST:
            FASTEST[case] = search(len(batch.x))
        return call_of(FASTEST[case], **inputs_of(batch))

    return bind
