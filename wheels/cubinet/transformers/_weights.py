"""Brings a module's matrices into the kernels' order, when it first runs.

transformers has no hook for a backend after loading, and the model may move to its GPU later.
"""

from typing import Any

import torch
from torch import Tensor

from cubinet.torch import PackedExperts, pack_mxfp4
from cubinet.torch._packing import Gating

_MATRICES = "gate_up_proj", "down_proj"


def row_major(experts: Any) -> tuple[Tensor, Tensor]:
    """Transposed matrices keep their shapes and values, and only change their order in memory."""
    if not getattr(experts, "is_transposed", False):
        return experts.gate_up_proj, experts.down_proj
    if not torch.compiler.is_compiling():
        for name in _MATRICES:
            matrices = getattr(experts, name)
            if not matrices.mT.is_contiguous():
                with torch.inference_mode(matrices.is_inference()):
                    matrices.data = matrices.data.mT.contiguous().mT
    return experts.gate_up_proj.mT.contiguous(), experts.down_proj.mT.contiguous()


def is_packed(experts: Any) -> bool:
    return "_cubinet_down_proj" in experts._buffers


def packed(
    experts: Any, values: str, scales: str, gating: Gating
) -> tuple[PackedExperts, PackedExperts]:
    """`values` and `scales` end the names of the MXFP4 parameters that these replace."""
    if not is_packed(experts):
        _pack(experts, values, scales, gating)
    first, second = experts._cubinet_packings
    gate_up, down = experts._cubinet_gate_up_proj, experts._cubinet_down_proj
    return PackedExperts(gate_up, first), PackedExperts(down, second)


@torch.compiler.disable(  # type: ignore[untyped-decorator]
    reason="cubinet packs MXFP4 experts when they first run. Run the model once, then compile it."
)
def _pack(experts: Any, values: str, scales: str, gating: Gating) -> None:
    gatings: tuple[Gating, Gating] = gating, "none"
    # Both are packed before either is dropped, so that a failure leaves the module as it was.
    with torch.inference_mode(False):
        both = [
            pack_mxfp4(
                getattr(experts, name + values).data,
                _exponents(getattr(experts, name + scales).data),
                gating=each,
            )
            for name, each in zip(_MATRICES, gatings, strict=True)
        ]
    for name, matrices in zip(_MATRICES, both, strict=True):
        delattr(experts, name + values)
        delattr(experts, name + scales)
        experts.register_buffer(f"_cubinet_{name}", matrices.data, persistent=False)
    experts._cubinet_packings = [matrices._packing for matrices in both]
    experts.register_state_dict_pre_hook(_refuse_to_save)


def _exponents(scales: Tensor) -> Tensor:
    """Some checkpoints hold their powers of two as FP32."""
    if scales.element_size() == 1:
        return scales
    exponents = scales.to(torch.float8_e8m0fnu)
    if not torch.equal(exponents.to(scales.dtype), scales):
        raise ValueError("the scales of these 4-bit experts are not powers of two, as MXFP4's are")
    return exponents


def _refuse_to_save(*_: object) -> None:
    raise RuntimeError(
        "cubinet has repacked this model's MXFP4 experts, and they cannot be saved. "
        "Load the checkpoint again, and save it before it runs."
    )
