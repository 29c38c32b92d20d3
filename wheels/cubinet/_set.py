"""A kernel set: archives of one name, opened together."""

import os
from collections.abc import Iterable, Mapping
from ctypes import POINTER, byref, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

from cubinet import _abi
from cubinet._archives import installed_archives, spelt
from cubinet._kernel import Kernel
from cubinet._native import Error, StrPath, c_text, c_texts, call, library, options_for


@dataclass(frozen=True)
class Profile:
    """What has been loaded on a device, the time that took, and what was skipped and why."""

    cubins: int
    ptx: int
    open_seconds: float
    read_seconds: float
    driver_seconds: float
    skipped: list[str]


def search_path(name: str, advice: str) -> list[Path]:
    """A set's installed archives. The loader adds those on CUBINET_PATH."""
    archives = installed_archives(name)
    if not archives and not os.environ.get("CUBINET_PATH"):
        raise Error(f"no installed wheel holds the kernel set '{name}'.\n{advice}")
    return archives


class KernelSet:
    """Opens archives or folders of them or, given none, the installed wheels of the set `name`.

    `lock` is the path of a lock; without one, stale artifacts cannot be told from fresh ones.
    CUDA is first touched by a method that takes a device.
    """

    def __init__(
        self,
        *archives: StrPath,
        name: str | None = None,
        lock: StrPath | None = None,
        required: Iterable[str] | None = None,
        strict: bool = False,
        allow_debug: bool = False,
    ) -> None:
        self._advice = ""
        if not archives:
            if name is None:
                raise ValueError("give the path of an archive, or the name of an installed set")
            self._advice = f"Install the kernel wheel of '{name}' that matches this program."
            archives = tuple(search_path(name, self._advice))
        options = options_for(archives)
        options.name = None if name is None else c_text(name)
        options.lock = None if lock is None else Path(lock).read_bytes()
        options.flags = _abi.STRICT * bool(strict) | _abi.ALLOW_DEBUG * bool(allow_debug)
        if required is not None:
            names = c_texts([required] if isinstance(required, str) else required)
            options.required, options.required_count = names, len(names)
        self._handle = c_void_p()
        call("open", byref(options), byref(self._handle))

    def find(
        self,
        name: str,
        params: Mapping[str, str | int | float] | None = None,
        *,
        implementation: str | None = None,
        device: int = 0,
    ) -> Kernel:
        """Loads the one usable variant that has these parameters."""
        pairs = [
            _abi.Param(c_text(key), c_text(spelt(value))) for key, value in (params or {}).items()
        ]
        found = c_void_p()
        self._call(
            "find",
            device,
            c_text(name),
            None if implementation is None else c_text(implementation),
            (_abi.Param * len(pairs))(*pairs),
            c_size_t(len(pairs)),
            byref(found),
        )
        return Kernel(found.value or 0, device, self._open_handle)

    def variants(self, name: str, *, device: int = 0) -> list[Kernel]:
        """A kernel's usable variants. Each is loaded when it is first launched."""
        handles, count = POINTER(c_void_p)(), c_size_t()
        self._call("list", device, c_text(name), byref(handles), byref(count))
        return [Kernel(handle, device, self._open_handle) for handle in handles[: count.value]]

    def preload(self, name: str | None = None, *, device: int = 0) -> None:
        """Loads every usable variant of one kernel, or of all."""
        self._call("preload", device, None if name is None else c_text(name))

    def profile(self, *, device: int = 0) -> Profile:
        got = _abi.Profile()
        self._call("get_profile", device, byref(got))
        seconds = got.open_seconds, got.read_seconds, got.driver_seconds
        return Profile(got.cubins, got.ptx, *seconds, os.fsdecode(got.skipped).splitlines())

    def close(self) -> None:
        """Unloads the kernels. Garbage collection does not: a graph may still hold them."""
        handle, self._handle = self._handle, c_void_p()
        library().cubinet_close(handle)

    def _open_handle(self) -> c_void_p:
        if not self._handle:
            raise ValueError("this kernel set is closed. Open it again.")
        return self._handle

    def _call(self, function: str, *arguments: object) -> None:
        call(function, self._open_handle(), *arguments, advice=self._advice)
