"""What vLLM's kernels expect around them, for running one layer while the model loads."""

from typing import Any


def forward_context() -> Any:
    """Unlike `set_forward_context`, it does not wait for the other data-parallel ranks."""
    from vllm.config import get_current_vllm_config
    from vllm.forward_context import create_forward_context, override_forward_context

    return override_forward_context(create_forward_context(None, get_current_vllm_config()))
