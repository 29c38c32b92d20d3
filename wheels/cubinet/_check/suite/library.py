"""libcubinet_ops as C sees it, with tensors for pointers. The benchmarks use it too."""

import ctypes
from ctypes import Structure, byref, c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import torch

from cubinet._check.suite import abi

FP8 = torch.float8_e4m3fn
TYPES = {
    torch.bfloat16: abi.BF16,
    torch.float16: abi.FP16,
    FP8: abi.FP8,
    torch.float32: abi.FP32,
    torch.int32: abi.INT32,
    torch.int64: abi.INT64,
}
# Enough for every dense plan, where cubinet_gemm_workspace asks only for that of the best.
DENSE_WORKSPACE = 32 << 20


class Plan(NamedTuple):
    rank: int
    kernel: str
    implementation: str
    target: str
    params: dict[str, str]
    blocks: int
    split: int
    paired: bool
    swapped: bool
    used: tuple[int, int]
    helped_parts: int


def filled(kind: type[Structure], **fields: Any) -> Any:
    plain = {k: v.data_ptr() if isinstance(v, torch.Tensor) else v for k, v in fields.items()}
    return kind(size=ctypes.sizeof(kind), **plain)


class Ops:
    def __init__(self, library: Path, *archives: Path) -> None:
        self.archives = archives
        self.library = ctypes.CDLL(str(library))
        self.library.cubinet_last_error.restype = c_char_p
        self.handle = c_void_p()
        self.flags = 0
        self.max_sms = 0
        paths = (c_char_p * len(self.archives))(*map(bytes, self.archives))
        options = filled(abi.Options, paths=paths, path_count=len(paths))
        self.check(self.library.cubinet_ops_open(byref(options), byref(self.handle)))

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.cubinet_last_error().decode())

    def call(self, name: str, *structs: Any) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        queue = filled(abi.Queue, stream=stream, flags=self.flags, max_sms=self.max_sms)
        function = getattr(self.library, f"cubinet_{name}")
        self.check(function(self.handle, byref(queue), *map(byref, structs)))

    def give_workspace(self, args: Any) -> None:
        """A GEMM gets a poisoned one, oddly aligned, which lives as long as `args`."""
        size = c_size_t()
        args.split_in_workspace = 1
        self.call("gemm_workspace", args, size)
        if args.layout == abi.DENSE and not args.workspace:
            size.value = max(size.value, DENSE_WORKSPACE)
        if size.value > args.workspace_size:
            args.held = torch.full((size.value + 1,), 255, dtype=torch.uint8, device="cuda")
            args.workspace, args.workspace_size = args.held[1:].data_ptr(), size.value

    def plan(self, args: Any, rank: int = 0) -> tuple[Plan, int]:
        """One plan, and how many there are."""
        self.give_workspace(args)
        args.plan = rank
        plan, info = filled(abi.Plan), filled(abi.KernelInfo)
        self.call("gemm_plan", args, plan)
        args.plan = 0
        self.check(self.library.cubinet_describe(c_void_p(plan.kernel), byref(info)))
        params = {p.name.decode(): p.value.decode() for p in info.params[: info.param_count]}
        names = info.name.decode(), info.implementation.decode(), info.target.decode()
        grid = plan.blocks, plan.split, plan.paired == 1, plan.swapped == 1
        used = plan.rows, plan.columns
        return Plan(rank, *names, params, *grid, used, plan.helped_parts), plan.count

    def plans(self, args: Any) -> list[Plan]:
        return [self.plan(args, rank)[0] for rank in range(self.plan(args)[1])]

    def size_of(self, name: str, args: Any) -> int:
        """Calls one of the functions that give a number of bytes."""
        size = c_size_t()
        self.check(getattr(self.library, f"cubinet_{name}")(byref(args), byref(size)))
        return size.value
