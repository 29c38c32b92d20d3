"""Loads gpt-oss with its experts in MXFP4, as the checkpoint has them.

transformers' own MXFP4 modules ask for no backend: they run a downloaded kernel, or without one
are expanded to BF16. So `from_pretrained` gets another quantiser when it is asked for cubinet.
"""

import functools
from typing import Any

import torch
from torch import Tensor
from transformers import Mxfp4Config, modeling_utils
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.quantizers import HfQuantizer
from transformers.quantizers.quantizers_utils import should_convert_module

from cubinet.torch import moe
from cubinet.transformers._settings import gpt_oss_limit
from cubinet.transformers._weights import packed


class Mxfp4Experts(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.limit = gpt_oss_limit(stock, stock.alpha)
        for name in "gate_up_proj", "down_proj":
            like = getattr(stock, name)
            experts, k, n = like.shape
            for part, shape in ("blocks", (n, k // 32, 16)), ("scales", (n, k // 32)):
                values = like.new_empty((experts, *shape), dtype=torch.uint8)
                setattr(self, f"{name}_{part}", torch.nn.Parameter(values, requires_grad=False))
            setattr(self, f"{name}_bias", getattr(stock, f"{name}_bias"))

    def forward(self, x: Tensor, router_indices: Tensor, routing_weights: Tensor) -> Tensor:
        return moe(
            x,
            router_indices.contiguous(),
            routing_weights.contiguous(),
            *packed(self, "_blocks", "_scales", "interleaved"),
            gate_up_bias=self.gate_up_proj_bias,
            down_bias=self.down_proj_bias,
            activation="gpt_oss",
            gating="interleaved",
            limit=self.limit,
        )


class _Quantizer(HfQuantizer):  # type: ignore[misc]
    is_trainable = False
    is_compileable = True

    def is_serializable(self) -> bool:
        return True

    def _process_model_before_weight_loading(self, model: Any, **_: object) -> None:
        kept = self.quantization_config.modules_to_not_convert
        for name, module in list(model.named_modules()):
            if type(module) is GptOssExperts and should_convert_module(name, kept):
                model.set_submodule(name, Mxfp4Experts(module))


def _stored_mxfp4(config: Any) -> Any:
    stored = getattr(config, "quantization_config", None)
    if isinstance(stored, dict) and stored.get("quant_method") == "mxfp4":
        stored = Mxfp4Config.from_dict(stored)
    return stored if isinstance(stored, Mxfp4Config) and not stored.dequantize else None


def install() -> None:
    choose = modeling_utils.get_hf_quantizer

    @functools.wraps(choose)
    def choose_ours(config: Any, asked: Any, device_map: Any, *others: Any, **named: Any) -> Any:
        is_ours = config.model_type == "gpt_oss" and config._experts_implementation == "cubinet"
        if is_ours and asked is None and (stored := _stored_mxfp4(config)) is not None:
            config.quantization_config = stored
            return _Quantizer(stored, pre_quantized=True), config, device_map
        return choose(config, asked, device_map, *others, **named)

    modeling_utils.get_hf_quantizer = choose_ours
