"""A kernel set: archives of one name, opened together."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from cubinet import _native
from cubinet._loader.archives import carried_lock, installed_archives, search_path, spelt
from cubinet._loader.arguments import Device, ordinal_of
from cubinet._loader.compiling import MissHandler
from cubinet._loader.files import StrPath
from cubinet._loader.handles import Handle
from cubinet._loader.kernel import Kernel
from cubinet._loader.keys import key_files


@dataclass(frozen=True)
class Options:
    """The fields of cubinet_options."""

    name: str | None
    paths: Sequence[StrPath]
    lock: bytes | None
    trust: bytes | None
    required: Iterable[str] | None
    strict: bool
    allow_debug: bool
    miss: MissHandler | None
    advice: str  # for the error about a missing kernel


@dataclass(frozen=True)
class Profile:
    """What has been loaded on a device, the time that took, and what was skipped and why."""

    cubins: int
    ptx: int
    open_seconds: float
    read_seconds: float
    driver_seconds: float
    skipped: list[str]


def _read_text(path: StrPath) -> bytes:
    """A null would end the text there, and hide what follows it."""
    return Path(path).read_bytes().replace(b"\0", b"?")


def _text_of(value: object) -> str:
    """A parameter's value. JSON has no spelling for the numbers of NumPy and the like."""
    is_number = isinstance(value, numbers.Number) and not isinstance(value, int | float)
    return str(value) if is_number else spelt(value)


class KernelSet(Handle):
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
        advice = ""
        self._misses = None if manifest is None else MissHandler(manifest, build_options)
        if not archives and self._misses:
            archives = () if name is None else tuple(installed_archives(name))
        elif not archives:
            if name is None:
                raise ValueError("give the path of an archive, or the name of an installed set")
            advice = f"Install the kernel wheel of '{name}' that matches this program."
            installed = search_path(name, advice)
            archives, lock = tuple(installed), lock or carried_lock(installed)
        lock_text = None if lock is None else _read_text(lock)
        keys = key_files(trust)
        options = Options(
            name=name,
            paths=archives,
            lock=(lock_text or self._misses.lock) if self._misses else lock_text,
            trust=b"\n".join(map(_read_text, keys)) if keys else None,
            required=[required] if isinstance(required, str) else required,
            strict=strict,
            allow_debug=allow_debug,
            miss=self._misses,
            advice=advice,
        )
        self._set = _native.open_set(options)

    def find(
        self,
        name: str,
        params: Mapping[str, str | int | float] | None = None,
        *,
        implementation: str | None = None,
        device: Device = 0,
    ) -> Kernel:
        """Loads the one usable variant that has these parameters. Numbers compare by value."""
        pairs = [(key, _text_of(value)) for key, value in (params or {}).items()]
        ordinal = ordinal_of(device)
        with self._misses.serving() if self._misses else nullcontext():
            found = _native.find_kernel(self._set, ordinal, name, implementation, pairs)
        return Kernel(found, ordinal)

    def variants(self, name: str, *, device: Device = 0) -> list[Kernel]:
        """A kernel's usable variants. Each is loaded when it is first launched."""
        ordinal = ordinal_of(device)
        return [Kernel(each, ordinal) for each in _native.list_kernels(self._set, ordinal, name)]

    def preload(self, name: str | None = None, *, device: Device = 0) -> None:
        """Loads every usable variant of one kernel, or of all."""
        _native.preload_set(self._set, ordinal_of(device), name)

    def profile(self, *, device: Device = 0) -> Profile:
        fields = _native.profile_set(self._set, ordinal_of(device))
        return Profile(**fields | {"skipped": fields["skipped"].splitlines()})

    def close(self) -> None:
        """Unloads the kernels. Garbage collection does not: a graph may still hold them.

        Calls that other threads have begun finish first, and later ones raise ValueError.
        """
        _native.close_set(self._set)
