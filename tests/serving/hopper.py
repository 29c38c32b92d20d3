"""Has a framework believe that this machine has a Hopper GPU, so that it builds its real layers."""

import os
import types

import torch


class Inert:
    """Stands for a stream or an event, which models make and the tests never use."""

    def __init__(self, *_, **__):
        pass


def pretend_for_torch():
    properties = types.SimpleNamespace(
        name="NVIDIA H100", major=9, minor=0, total_memory=80 << 30, multi_processor_count=132
    )
    torch.cuda.get_device_properties = lambda device=None: properties
    torch.cuda.get_device_capability = lambda device=None: (9, 0)
    torch.cuda.get_device_name = lambda device=None: properties.name
    torch.cuda.current_device = lambda: 0


def pretend_for_vllm():
    pretend_for_torch()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or vLLM turns Triton off for want of a driver
    import vllm.platforms
    import vllm.triton_utils

    del os.environ["CUDA_VISIBLE_DEVICES"]

    vllm.platforms.builtin_platform_plugins["cuda"] = lambda: "vllm.platforms.cuda.CudaPlatform"
    vllm.platforms._current_platform = None


def pretend_for_sglang():
    pretend_for_torch()
    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: 1
    torch.cuda.Stream = Inert


class OnTheCpu(torch.overrides.TorchFunctionMode):
    """Makes on the CPU what is asked for on the GPU."""

    def __torch_function__(self, function, types, arguments=(), named=None):
        def moved(value):
            is_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
            return "cpu" if is_gpu and function is not torch.device else value

        named = {name: moved(value) for name, value in (named or {}).items()}
        if isinstance(named.get("device"), int):
            named["device"] = "cpu"
        return function(*map(moved, arguments), **named)
