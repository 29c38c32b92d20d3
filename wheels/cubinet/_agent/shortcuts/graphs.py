"""One vLLM rank's CUDA graphs, of which only the widest are captured before the server is ready.

Until a batch's own graph exists, it is padded to the next wider one, as if the user had asked for
fewer sizes. The engine says when to capture another (graph_turns.py). All ranks see the same
batches, so they choose the same graph.

That needs a *plan* from a start that captured everything. The plan shows that no kernel is left to
compile, and says how much memory the graphs take, which must be kept from the KV cache.
"""

import ctypes
import dataclasses
import gc
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from ..command import settings
from ..digests import digest
from ..files import publish
from ..patching import Function

Graph = Any  # vLLM's BatchExecutionDescriptor

# These run other work between two steps, or keep state that a capture might disturb.
_FEATURES: dict[str, Function] = {
    "LoRA": lambda config: config.lora_config,
    "speculative decoding": lambda config: config.speculative_config,
    "a KV connector": lambda config: config.kv_transfer_config,
    "weight updates": lambda config: config.weight_transfer_config,
    "sleep mode": lambda config: config.model_config.enable_sleep_mode,
    "a profiler": lambda config: config.profiler_config.profiler,
    "data parallelism": lambda config: config.parallel_config.data_parallel_size > 1,
    "pipeline parallelism": lambda config: config.parallel_config.pipeline_parallel_size > 1,
    "context parallelism": lambda config: (
        config.parallel_config.decode_context_parallel_size
        * config.parallel_config.prefill_context_parallel_size
        > 1
    ),
    # A capture registers buffers with the other GPUs, and that has not been tried while serving.
    "a custom all-reduce": lambda config: (
        config.parallel_config.world_size > 1
        and not config.parallel_config.disable_custom_all_reduce
    ),
    "load balancing": lambda config: config.parallel_config.enable_eplb,
    "microbatches": lambda config: config.parallel_config.use_ubatching,
    "breakable graphs": lambda config: config.compilation_config.use_breakable_cudagraph,
    "an estimate of its graphs' memory": lambda config: (
        not (
            config.cache_config.enable_extensible_kv_cache
            or config.cache_config.kv_cache_memory_bytes
        )
    ),
    "no graphs": lambda config: not config.compilation_config.cudagraph_mode,
}
_ATTENTION = {"FLASH_ATTN"}  # the back ends with which late captures have been checked
_LARGEST_GRAPH = 64 << 20  # bytes in the driver
_CAPTURE_PARAMETERS = ["self", "create_forward_fn", "progress_bar_desc", "stream"]


def _kind(graph: Graph) -> Graph:
    return dataclasses.replace(graph, num_tokens=0, num_reqs=None)


def _memory() -> tuple[int, int]:
    """The bytes that PyTorch holds on the GPU, and those that anything else does."""
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    return torch.cuda.memory_reserved(), total - free - torch.cuda.memory_reserved()


class _Ballast:
    """Memory that is held while vLLM sizes the KV cache. vLLM limits PyTorch's share by itself."""

    def __init__(self, in_torch: int, in_driver: int) -> None:
        self._tensor: Any = torch.empty(max(in_torch, 0), dtype=torch.uint8, device="cuda")
        self._driver, self._address = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
        size = ctypes.c_size_t(in_driver)
        if in_driver > 0 and self._driver.cuMemAlloc_v2(ctypes.byref(self._address), size):
            raise torch.OutOfMemoryError(f"there are no {in_driver} bytes left for CUDA graphs")

    def release(self) -> None:
        self._driver.cuMemFree_v2(self._address)
        self._tensor = None
        torch.cuda.empty_cache()


class RankGraphs:
    """Raises unless the release has all that a late capture will need."""

    def __init__(self, worker: Any) -> None:
        from vllm import envs
        from vllm.utils import jit_monitor
        from vllm.v1.worker.gpu import cudagraph_utils
        from vllm.v1.worker.startup_plan import compute_plan_fingerprint

        self._runner, self._config = worker.model_runner, worker.vllm_config
        self._utils = cudagraph_utils
        self._capture_graphs = cudagraph_utils.CudaGraphManager.capture
        if list(inspect.signature(self._capture_graphs).parameters) != _CAPTURE_PARAMETERS:
            raise TypeError("this release captures graphs in another way")
        constructed = cudagraph_utils.CudaGraphManager.__init__.__code__.co_names
        if not {"_capture_descs", "capture_stream"}.issubset(constructed):
            raise TypeError("this release keeps its graphs in another way")
        # A late capture loads kernels from the cache, which the monitor would take for compiles.
        self._silencers = [
            patch.object(owner, name, replacement)
            for owner, name, replacement in (
                (jit_monitor, "_handle_jit_event", lambda **_: None),
                (cudagraph_utils, "tqdm", lambda graphs, **_: graphs),
            )
            if getattr(owner, name)
        ]
        self._is_measured = self._config.cache_config.enable_extensible_kv_cache
        key = digest(
            compute_plan_fingerprint(self._config, worker.rank, worker.parallel_config.world_size),
            sorted(envs.compile_factors().items()),
            self._config.scheduler_config.max_num_seqs,
            self._is_measured,
            os.environ.get("CUBINET_SERVE", ""),
        )
        self._plan = Path(envs.VLLM_CACHE_ROOT, "graph_plans", f"{key[:32]}.json")
        self._defers = False
        self._ballast: _Ballast | None = None
        self._captured: dict[Graph, list[Graph]] = {}  # by kind
        self._misses: dict[Graph, int] = {}  # how often each missing graph was wanted

    def objection(self) -> str:
        """Why this rank must capture everything now, if so. It then saves a plan if it can."""
        for feature, is_on in _FEATURES.items():
            if is_on(self._config):
                return f"the server uses {feature}"
        if type(self._runner.model_state).__name__ != "DefaultModelState":
            return "the model keeps a state of its own"
        self._capture_model = self._runner.capture_model
        self._runner.capture_model = self._capture_at_start
        if settings().is_recording or not self._plan.exists():
            return "no recorded start had these settings, or this kind of attention"
        return ""

    def defer(self) -> None:
        self._defers = True
        # vLLM loads a router's GEMM for each small batch. If those all run as graphs, the captures
        # load the few that are needed.
        warm_up = sys.modules.get("vllm.model_executor.warmup.kernel_warmup")
        sizes = getattr(warm_up, "_LL_BF16_WARMUP_M_RANGE", None)
        compilation = self._config.compilation_config
        widest = compilation.max_cudagraph_capture_size
        if sizes and compilation.cudagraph_mode.mixed_mode() and max(sizes) <= widest:
            vars(warm_up)["_LL_BF16_WARMUP_M_RANGE"] = ()

    def _graphs(self) -> list[Graph]:
        by_mode = self._runner.cudagraph_manager._capture_descs
        return [graph for graphs in by_mode.values() for graph in graphs]

    def _capture_at_start(self, **options: Any) -> Any:
        # vLLM may yet find that it cannot measure the KV cache, and then captures twice.
        if options or self._config.cache_config.enable_extensible_kv_cache != self._is_measured:
            return self._capture_model(**options)
        return self._capture_widest() if self._defers else self._capture_all()

    def _capture_all(self) -> Any:
        before = _memory()
        size = self._capture_model()
        used = [now - then for now, then in zip(_memory(), before, strict=True)]
        groups = [group for groups in self._runner.attn_groups for group in groups]
        # Another process on the GPU may have taken or freed memory meanwhile.
        is_credible = not self._is_measured or 0 <= used[1] <= _LARGEST_GRAPH * len(self._graphs())
        if is_credible and {group.backend.get_name() for group in groups} <= _ATTENTION:
            plan = {"graphs": digest(self._graphs()), "memory": used}
            publish(str(self._plan), json.dumps(plan).encode())
        return size

    def _capture_widest(self) -> Any:
        plan = json.loads(self._plan.read_bytes())
        if plan["graphs"] != digest(self._graphs()):
            return self._capture_all()
        graphs = sorted(self._graphs(), key=lambda graph: graph.num_tokens)
        self._misses = dict.fromkeys(graphs, 0)

        def capture(_: Any, create_forward_fn: Function, *rest: Any) -> None:
            self._create_forward_fn = create_forward_fn
            self._capture(list({_kind(graph): graph for graph in graphs}.values()))

        before = _memory()
        with patch.object(self._utils.CudaGraphManager, "capture", capture):
            size = self._capture_model()
        if self._is_measured:
            each = zip(plan["memory"], _memory(), before, strict=True)
            size = sum(plan["memory"])
            self._ballast = _Ballast(*(whole - (now - then) for whole, now, then in each))
        manager = self._runner.cudagraph_manager
        self._find_graph, manager.dispatch = manager.dispatch, self._dispatch
        return size

    def _capture(self, graphs: list[Graph]) -> None:
        manager = self._runner.cudagraph_manager
        by_mode: dict[Any, list[Graph]] = {}
        for graph in reversed(graphs):
            by_mode.setdefault(graph.cg_mode, []).append(graph)
        monitor, progress = self._silencers
        with monitor, progress, patch.object(manager, "_capture_descs", by_mode):
            # Graphs share their pool's memory only if they are captured on one stream.
            self._capture_graphs(manager, self._create_forward_fn, stream=manager.capture_stream)
        for graph in graphs:
            self._captured.setdefault(_kind(graph), []).append(graph)
            del self._misses[graph]

    def _dispatch(self, *args: Any, **kwargs: Any) -> Graph:
        wanted = self._find_graph(*args, **kwargs)
        if wanted not in self._misses:
            return wanted
        self._misses[wanted] += 1
        wider = (g for g in self._captured[_kind(wanted)] if g.num_tokens >= wanted.num_tokens)
        return min(wider, key=lambda graph: graph.num_tokens)

    def capture_next(self, fewest_misses: int) -> int:
        """Captures the graph that was missed most, if it was often enough. Returns those left."""
        if self._ballast:
            self._ballast.release()
            self._ballast = None
        graph = max(self._misses, key=self._misses.__getitem__, default=None)
        if graph is None or self._misses[graph] < fewest_misses:
            return len(self._misses)
        # A collection could unload a kernel, which would spoil the capture.
        collects = gc.isenabled()
        gc.disable()
        try:
            torch.cuda.synchronize()
            self._capture([graph])
            torch.cuda.synchronize()
        finally:
            if collects:
                gc.enable()
        if not self._misses:
            self._runner.cudagraph_manager.dispatch = self._find_graph
        return len(self._misses)


def serve_engine(gpu_worker: Any) -> None:
    def answer(worker: Any, method: str, *args: Any) -> Any:
        """Returns an error as text, since an exception would end the engine."""
        try:
            if method == "objection":
                worker.cubinet_graphs = RankGraphs(worker)
            return getattr(worker.cubinet_graphs, method)(*args)
        except Exception as error:
            return f"a rank met {type(error).__name__}: {error}"

    gpu_worker.Worker.cubinet_answer = answer
