from vllm.model_executor.layers.activation import _swiglustep_and_mul_kernel

__all__ = ["_swiglustep_and_mul_kernel"]
