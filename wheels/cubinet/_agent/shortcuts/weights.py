"""Speeds up vLLM's default loader, which copies each tensor to the GPU from a mapped file.

That copy takes a page fault every few pages, and passes through the driver's small buffer. Here
threads run ahead of the loader, and copy the tensors to pinned memory; of a large one they only map
the pages. The loader gets the same tensors in the same order, and on the CPU as before. The
experts' loader, which makes tens of thousands of copies, no longer waits for each.
"""

import ctypes
import itertools
import os
import sys
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import torch

from ..patching import Function, around
from . import explain

Named = tuple[str, torch.Tensor]

_BUFFER = 32 << 20
_THREADS = 6
_AHEAD = 2 * _THREADS  # batches
_SMALL = 64 << 10  # a smaller tensor is not worth a copy
_MADV_POPULATE_READ = 22
_PAGE = os.sysconf("SC_PAGE_SIZE")
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _batches(tensors: Iterable[Named]) -> Iterator[list[Named]]:
    """Each fits in a buffer, unless it is a single tensor."""
    batch: list[Named] = []
    size = 0
    for named in tensors:
        if batch and size + named[1].nbytes > _BUFFER:
            yield batch
            batch, size = [], 0
        batch.append(named)
        size += named[1].nbytes
    yield batch


def _is_worth_it(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.is_contiguous()
    return is_plain and tensor.nbytes >= _SMALL and tensor.nbytes % 16 == 0


def _read(spans: list[list[int]], target: int | None) -> None:
    """Maps the spans' pages, and copies them to `target` one after the other."""
    for start, end in spans:
        _madvise(start - start % _PAGE, end - start + start % _PAGE, _MADV_POPULATE_READ)
        if target is not None:
            ctypes.memmove(target, start, end - start)
            target += end - start


class _Stager:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self._buffers: weakref.WeakSet[Any] = weakref.WeakSet()

    def begin(self, batch: list[Named]) -> tuple[list[Named], torch.Tensor | None, Future[None]]:
        spans: list[list[int]] = []
        for tensor in filter(_is_worth_it, (tensor for _, tensor in batch)):
            if not spans or spans[-1][1] != tensor.data_ptr():
                spans.append([tensor.data_ptr()] * 2)
            spans[-1][1] += tensor.nbytes
        size = sum(end - start for start, end in spans)
        buffer = None
        # A model may keep the tensors that it is given, and must not pin a whole checkpoint so.
        if 0 < size <= _BUFFER and len(self._buffers) < 2 * _AHEAD:
            buffer = torch.empty(_BUFFER, dtype=torch.uint8, device="cpu", pin_memory=True)
            self._buffers.add(buffer.untyped_storage())
        target = None if buffer is None else buffer.data_ptr()
        return batch, buffer, self._pool.submit(_read, spans, target)


def _finish(batch: list[Named], buffer: torch.Tensor | None, read: Future[None]) -> Iterator[Named]:
    read.result()
    at = 0
    for name, tensor in batch:
        if buffer is None or not _is_worth_it(tensor):
            yield name, tensor
            continue
        if buffer.dtype != tensor.dtype:
            buffer = buffer.view(tensor.dtype)
        yield name, buffer.as_strided(tensor.shape, tensor.stride(), at // tensor.itemsize)
        at += tensor.nbytes


def _queueing_copies() -> AbstractContextManager[Any]:
    """PyTorch reuses no pinned buffer before the copies from it have ended."""
    experts = sys.modules.get("vllm.model_executor.layers.fused_moe.routed_experts")
    if (copy := getattr(experts, "copy_weight_", None)) is None:
        return nullcontext()

    def queue(dst: torch.Tensor, src: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        is_plain = type(dst) is type(src) is torch.Tensor and not args and not kwargs
        if is_plain and dst.is_cuda and dst.dtype == src.dtype:
            return dst.copy_(src, non_blocking=True)
        return copy(dst, src, *args, **kwargs)

    return patch.object(experts, "copy_weight_", queue)


def staged(tensors: Iterable[Named]) -> Iterator[Named]:
    begun: deque[tuple[list[Named], torch.Tensor | None, Future[None]]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool, _queueing_copies():
        stager = _Stager(pool)
        for batch in _batches(tensors):
            begun.append(stager.begin(batch))
            if len(begun) > _AHEAD:
                yield from _finish(*begun.popleft())
        while begun:
            yield from _finish(*begun.popleft())
    torch.cuda.synchronize()
    torch.accelerator.empty_host_cache()


def _objection(config: Any, strategy: str | None, is_first: bool) -> str | None:
    if strategy is not None:
        return "the command names a strategy for loading"
    if torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1:
        return "each rank reads only its part"
    if getattr(config, "engram_config", None) is not None:
        return "the model may leave its n-gram tables in their files"
    if not is_first:
        return "a later load, such as a draft model's, may skip most of its files"
    return None


def stage_weights(weight_utils: Any) -> None:
    from vllm.config import get_current_vllm_config_or_none

    if not hasattr(torch.accelerator, "empty_host_cache"):
        raise TypeError("its PyTorch cannot free pinned memory")
    loads = itertools.count()

    @around(weight_utils, "safetensors_weights_iterator")
    def iterate(
        original: Function,
        hf_weights_files: list[str],
        use_tqdm_on_load: bool,
        safetensors_load_strategy: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        tensors = original(
            hf_weights_files, use_tqdm_on_load, safetensors_load_strategy, *args, **kwargs
        )
        config = get_current_vllm_config_or_none()
        if objection := _objection(config, safetensors_load_strategy, next(loads) == 0):
            explain("weights", f"not used, because {objection}")
        elif torch.cuda.is_initialized():
            explain("weights", "copies the weights through pinned memory")
            return staged(tensors)
        return tensors
