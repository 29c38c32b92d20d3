"""With a GPU the tests run cubinet's kernels. Without one, PyTorch code stands in for them."""

import cubinet.torch
import on_cpu
import torch

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
quantize_fp8 = cubinet.torch.quantize_fp8 if HAS_GPU else on_cpu.quantize_fp8


def use_operators(monkeypatch, loading, linear):
    """The arguments are a plug-in's modules. Only the tests of comparisons make any."""
    monkeypatch.setattr(loading, "TESTED", _AnyRelease())
    if not HAS_GPU:
        monkeypatch.setattr(loading, "load_kernels", lambda device: None)
        monkeypatch.setattr(linear, "gemm_fp8", on_cpu.gemm_fp8)
        monkeypatch.setattr(linear, "linear_fp8", on_cpu.linear_fp8)
        on_cpu.replace_experts_operators(monkeypatch)


class _AnyRelease:
    def __contains__(self, release):
        return True


def capture_log(monkeypatch, logger):
    """As a filter, since vLLM drops the handlers when it sets its logging up."""
    lines = []
    monkeypatch.setattr(logger, "filters", [lambda line: lines.append(line.getMessage())])
    monkeypatch.setattr(logger, "isEnabledFor", lambda level: True)
    return lines


def assert_close(result, exact, checkpoint):
    """The stand-in for the experts' kernels does not round tokens to FP8."""
    has_fp8_rows = checkpoint.form.startswith(("fp8", "int4-fp8"))
    bound = 0.004 if not HAS_GPU else 0.07 if has_fp8_rows else 0.015
    assert on_cpu.distance(result, exact) < bound
