"""A kernel set: archives of one name, opened together."""

import numbers
import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from ctypes import POINTER, byref, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

from cubinet import _abi
from cubinet._archives import carried_lock, installed_archives, spelt
from cubinet._arguments import Device, ordinal_of
from cubinet._compiling import MissHandler
from cubinet._handle import SetHandle
from cubinet._kernel import Kernel
from cubinet._native import Error, StrPath, c_text, c_texts, call, key_files, options_for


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


def _text_of(value: object) -> bytes:
    """A parameter's value. JSON has no spelling for the numbers of NumPy and the like."""
    is_number = isinstance(value, numbers.Number) and not isinstance(value, int | float)
    return c_text(str(value) if is_number else spelt(value))


class KernelSet:
    """Opens archives or folders of them or, given none, the installed wheels of the set `name`.

    `lock` is the path of a lock, by default the one that those wheels carry. Without one, stale
    artifacts cannot be told from fresh ones.
    `trust` is the path of a public key, or several; archives then need a signature by one of them.
    Given a `manifest`, `find` builds a variant that no archive holds, with `build_options`.
    CUDA is first touched by a method that takes a device. A copy is the same set.
    """

    def __init__(
        self,
        *archives: StrPath,
        name: str | None = None,
        lock: StrPath | None = None,
        required: Iterable[str] | None = None,
        strict: bool = False,
        allow_debug: bool = False,
        manifest: StrPath | None = None,
        build_options: Iterable[StrPath] = (),
        trust: StrPath | Iterable[StrPath] | None = None,
    ) -> None:
        self._advice = ""
        self._misses = None if manifest is None else MissHandler(manifest, build_options)
        if not archives and self._misses:
            archives = () if name is None else tuple(installed_archives(name))
        elif not archives:
            if name is None:
                raise ValueError("give the path of an archive, or the name of an installed set")
            self._advice = f"Install the kernel wheel of '{name}' that matches this program."
            installed = search_path(name, self._advice)
            archives, lock = tuple(installed), lock or carried_lock(installed)
        options = options_for(archives)
        options.name = None if name is None else c_text(name)
        options.lock = None if lock is None else Path(lock).read_bytes()
        if keys := key_files(trust):
            # A null would end the text there, and hide the keys after it.
            options.trust = b"\n".join(Path(key).read_bytes() for key in keys).replace(b"\0", b"?")
        if self._misses:
            options.miss = self._misses.callback
            options.lock = options.lock or self._misses.lock
        options.flags = _abi.STRICT * bool(strict) | _abi.ALLOW_DEBUG * bool(allow_debug)
        if required is not None:
            names = c_texts([required] if isinstance(required, str) else required)
            options.required, options.required_count = names, len(names)
        opened = c_void_p()
        call("open", byref(options), byref(opened))
        self._handle = SetHandle(opened)

    def find(
        self,
        name: str,
        params: Mapping[str, str | int | float] | None = None,
        *,
        implementation: str | None = None,
        device: Device = 0,
    ) -> Kernel:
        """Loads the one usable variant that has these parameters. Numbers compare by value."""
        pairs = [_abi.Param(c_text(key), _text_of(value)) for key, value in (params or {}).items()]
        ordinal, found = ordinal_of(device), c_void_p()
        with self._misses.serving() if self._misses else nullcontext():
            self._call(
                "find",
                ordinal,
                c_text(name),
                None if implementation is None else c_text(implementation),
                (_abi.Param * len(pairs))(*pairs),
                c_size_t(len(pairs)),
                byref(found),
            )
        return Kernel(found.value or 0, ordinal, self._handle)

    def variants(self, name: str, *, device: Device = 0) -> list[Kernel]:
        """A kernel's usable variants. Each is loaded when it is first launched."""
        ordinal, handles, count = ordinal_of(device), POINTER(c_void_p)(), c_size_t()
        with self._handle:  # which owns the list
            self._call("list", ordinal, c_text(name), byref(handles), byref(count))
            return [Kernel(handle, ordinal, self._handle) for handle in handles[: count.value]]

    def preload(self, name: str | None = None, *, device: Device = 0) -> None:
        """Loads every usable variant of one kernel, or of all."""
        self._call("preload", ordinal_of(device), None if name is None else c_text(name))

    def profile(self, *, device: Device = 0) -> Profile:
        got = _abi.Profile()
        self._call("get_profile", ordinal_of(device), byref(got))
        seconds = got.open_seconds, got.read_seconds, got.driver_seconds
        return Profile(got.cubins, got.ptx, *seconds, os.fsdecode(got.skipped).splitlines())

    def close(self) -> None:
        """Unloads the kernels. Garbage collection does not: a graph may still hold them.

        Calls that other threads have begun finish first, and later ones raise ValueError.
        """
        self._handle.close()

    def _call(self, function: str, *arguments: object) -> None:
        with self._handle as opened:
            call(function, opened, *arguments, advice=self._advice)
