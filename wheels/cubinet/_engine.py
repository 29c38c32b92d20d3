"""libcubinet_ops and its kernels, opened by the first operator to run."""

import ctypes
import functools
import struct
import threading
from collections.abc import Callable
from typing import Any

from cubinet import _ops_abi as abi
from cubinet._abi import KernelInfo
from cubinet._files import OPS_LIBRARY
from cubinet._native import call, failure, library, options_for
from cubinet._set import search_path


def packer(kind: type[ctypes.Structure]) -> Callable[..., bytes]:
    """Packs a struct from all its fields after `size`, several times faster than ctypes can."""
    types: list[Any] = [field[1] for field in kind._fields_]
    layout = struct.Struct("".join(each._type_ for each in types) + "0P")
    return functools.partial(layout.pack, layout.size)


_pack_queue = packer(abi.Queue)


def kernels_advice() -> str:
    from importlib.metadata import version

    return (
        f"Run `pip install cubinet-kernels-cu13=={version('cubinet')}`, or -cu12 for a CUDA 12 "
        "driver. Or build cubinet.SHIPPED_MANIFEST with `cubinet build`, and name the archive in "
        "CUBINET_PATH."
    )


@functools.cache
def ops_library() -> ctypes.CDLL:
    library()  # first, or the operators might bind to another copy and report their errors there
    loaded = ctypes.CDLL(str(OPS_LIBRARY))
    loaded.cubinet_ops_set.restype = ctypes.c_void_p
    return loaded


def require_supported(layer: abi.MoeArgs) -> None:
    """Raises ValueError unless the expert kernels take such a layer. It opens no archive."""
    if status := ops_library().cubinet_moe_supported(ctypes.byref(layer)):
        raise failure(status)


class Engine:
    def __init__(self, current_stream: Callable[[int], int]) -> None:
        self.max_sms = self.flags = 0
        self._current_stream = current_stream
        self._handle: ctypes.c_void_p | None = None
        self._opening = threading.Lock()
        self.gemm_workspace = functools.lru_cache(1 << 14)(self._gemm_workspace)

    def run(self, function: str, device: int, args: object) -> None:
        handle = self._handle or self._open()
        queue = _pack_queue(self._current_stream(device), device, self.max_sms, self.flags)
        if status := getattr(self._library, function)(handle, queue, args):
            self._check(status)

    def _gemm_workspace(self, device: int, kind: int, layout: int, *sizes: int) -> int:
        """`sizes` are groups, m, n and k."""
        handle, size = self._open(), ctypes.c_size_t()
        args = abi.GemmArgs(ctypes.sizeof(abi.GemmArgs), kind, layout)
        args.groups, args.m, args.n, args.k = sizes
        queue = _pack_queue(0, device, 0, 0)
        ask = self._library.cubinet_gemm_workspace
        self._check(ask(handle, queue, ctypes.byref(args), ctypes.byref(size)))
        return size.value

    def size_of(self, function: str, args: ctypes.Structure) -> int:
        """Calls one of the functions that give a number of bytes."""
        self._open()
        size = ctypes.c_size_t()
        self._check(getattr(self._library, function)(ctypes.byref(args), ctypes.byref(size)))
        return size.value

    def preload(self, device: int) -> None:
        handle = self._open()
        kernels = ctypes.c_void_p(self._library.cubinet_ops_set(handle))
        call("preload", kernels, device, None, advice=self._advice)
        # A GEMM with nothing to do, so that the check at start-up is over too.
        nothing = abi.GemmArgs(ctypes.sizeof(abi.GemmArgs), k=8)
        self.run("cubinet_gemm", device, ctypes.byref(nothing))

    def implementation(self, device: int) -> str:
        """Whose kernels run an ordinary GEMM on this device: "hopper", "portable" and so on."""
        handle, info = self._open(), KernelInfo()
        args = abi.GemmArgs(ctypes.sizeof(abi.GemmArgs), m=128, n=128, k=128)
        plan = abi.Plan(ctypes.sizeof(abi.Plan))
        ask, queue = self._library.cubinet_gemm_plan, _pack_queue(0, device, 0, 0)
        self._check(ask(handle, queue, ctypes.byref(args), ctypes.byref(plan)))
        call("describe", ctypes.c_void_p(plan.kernel), ctypes.byref(info))
        return str(info.implementation.decode())

    def _open(self) -> ctypes.c_void_p:
        with self._opening:
            if self._handle is None:
                self._advice = kernels_advice()
                options = options_for(search_path("cubinet", self._advice))
                self._library = ops_library()
                opened = ctypes.c_void_p()
                status = self._library.cubinet_ops_open(ctypes.byref(options), ctypes.byref(opened))
                self._check(status)
                self._handle = opened
            return self._handle

    def _check(self, status: int) -> None:
        if status:
            raise failure(status, self._advice)
