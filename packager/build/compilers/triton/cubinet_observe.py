"""Learns what a kernel's Python code takes from outside itself. drive.py imports it.

A source is a program, so it can get a value from any file or variable. cubinet must know of each,
or it would keep serving the kernel after that input has changed.
"""

import contextlib
import enum
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import util
from pathlib import Path
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
# The file name under which the manifest's expressions are compiled.
MANIFEST = "<manifest>"
DEVICES = [Path("/dev"), Path("/proc"), Path("/sys")]
SYSTEM = [Path("/etc"), Path("/usr"), Path(sys.prefix).resolve()]
# Audit events whose outcome is no file's content.
PROBES = {"os.listdir", "os.scandir", "os.system", "subprocess.Popen", "socket.connect"}
PROBES |= {"sqlite3.connect", "ctypes.dlopen"}


class Origin(enum.Enum):
    """Whose a file is."""

    OWN = enum.auto()  # in the manifest's folders, which the lock covers
    EXTERNAL = enum.auto()  # installed, or in a folder of other people's modules
    ELSEWHERE = enum.auto()
    TRITON = enum.auto()
    PYTHON = enum.auto()  # the standard library, and the working folder with these scripts
    IMPORTER = enum.auto()  # the import machinery, as a caller


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


class Folders:
    """The places of the manifest's modules, and of everyone else's."""

    def __init__(self, own: list[str], external: list[str]) -> None:
        self.own = [Path(folder).resolve() for folder in own]
        others = [Path(folder).resolve() for folder in [*external, *sys.path[1:]]]
        self.external = [folder for folder in others if folder not in self.own]
        spec = util.find_spec("triton")
        self.triton = [Path(spec.origin).resolve().parent] if spec and spec.origin else []
        self.work = Path.cwd()

    def origin_of(self, path: Path) -> Origin:
        if is_within(path, self.triton):
            return Origin.TRITON
        if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
            return Origin.EXTERNAL
        if is_within(path, [LIBRARY, self.work]):
            return Origin.PYTHON
        external = [folder for folder in self.external if path.is_relative_to(folder)]
        # A folder of other people's modules may lie inside one of the manifest's.
        if is_within(path, self.own) and all(
            any(own.is_relative_to(folder) for own in self.own) for folder in external
        ):
            return Origin.OWN
        return Origin.EXTERNAL if external else Origin.ELSEWHERE


class Observer:
    """Notes the files and variables that this process reads, from the time that it is made."""

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.files: dict[Path, bool] = {}  # and whether the lock must cover each
        self.variables: set[str] = set()
        self.own_variables: set[str] = set()  # those that the manifest's own code asked for
        self.probed = False  # whether the code looked at anything else
        self._compiling = False
        self._paused = False
        self._origins = {MANIFEST: Origin.OWN}
        sys.addaudithook(self._on_event)
        # These two raise no audit event.
        stat, variable = os.stat, type(os.environ).__getitem__

        def observed_stat(path: Any, *words: Any, **options: Any) -> os.stat_result:
            self._on_event("stat", (path,))
            return stat(path, *words, **options)

        def observed_variable(environment: Any, name: Any) -> Any:
            self._on_event("getenv", (name,))
            return variable(environment, name)

        for group in os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks:
            group.add(observed_stat)
        os.stat = observed_stat
        type(os.environ).__getitem__ = observed_variable  # type: ignore[method-assign]

    def start_compiling(self) -> None:
        """Forgets what the import read. From now on, what Triton itself reads is left out."""
        self.files, self.variables, self.probed = {}, set(), False
        self._compiling = True

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._paused = True
        try:
            yield
        finally:
            self._paused = False

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        counts = event in ("open", "getenv") or self._compiling and event in ("stat", *PROBES)
        if not counts or self._paused:
            return
        with self.paused():
            callers = list(self._callers(sys._getframe(1)))
            outermost = [each for each in callers if each is not Origin.TRITON][-1:]
            if self._compiling and outermost in ([], [Origin.IMPORTER]):
                return
            if event == "getenv":
                if callers[:1] != [Origin.TRITON]:
                    self.variables.add(os.fsdecode(arguments[0]))
                if callers[:1] == [Origin.OWN]:
                    self.own_variables.add(os.fsdecode(arguments[0]))
            elif event in PROBES:
                self.probed = True
            elif isinstance(arguments[0], str | bytes | os.PathLike):
                if event == "open" and arguments[2] & os.O_ACCMODE == os.O_WRONLY:
                    return
                if Origin.IMPORTER in callers:
                    callers = callers[: callers.index(Origin.IMPORTER)]
                self.note(Path(os.fsdecode(arguments[0])), Origin.OWN in callers)

    def _callers(self, frame: FrameType | None) -> Iterator[Origin]:
        """Innermost first, without the standard library's."""
        while frame is not None:
            name = frame.f_code.co_filename
            if name.startswith("<frozen importlib"):
                # pkgutil reads a package's data through this function too.
                if frame.f_code.co_name != "get_data":
                    yield Origin.IMPORTER
            elif name == MANIFEST or not name.startswith("<"):
                if name not in self._origins:
                    self._origins[name] = self.folders.origin_of(Path(name).resolve())
                if self._origins[name] is not Origin.PYTHON:
                    yield self._origins[name]
            frame = frame.f_back

    def note(self, path: Path, for_own_code: bool) -> None:
        path = path.absolute()
        if path.parent.name == "__pycache__":
            path = path.parent.with_name(path.name.partition(".")[0] + ".py")
        real = Path(os.path.realpath(path))
        origin = self.folders.origin_of(real)
        if origin in (Origin.PYTHON, Origin.TRITON):
            return
        is_device = origin is not Origin.OWN and is_within(real, DEVICES)
        if not os.path.isfile(real) or is_device and not real.is_relative_to("/dev/shm"):
            self.probed = True
            return
        # Libraries keep their settings in the system's folders, and in hidden ones of the user's.
        settings = is_within(real, SYSTEM) or str(path).startswith(os.path.expanduser("~/."))
        own = origin is Origin.OWN or origin is Origin.ELSEWHERE and for_own_code and not settings
        self.files[path] = self.files.get(path, False) or own


def digest_of_globals(modules: list[ModuleType], folders: Folders) -> str:
    """Covers the plain values in the modules, whatever way the import came by them."""
    digest = hashlib.sha256()
    names = {module.__name__ for module in modules}
    seen: dict[int, object] = {}
    pending: list[object] = [vars(module) for module in modules]
    while pending:
        value = pending.pop()
        kind = type(value)
        if value is None or issubclass(kind, int | float | str | bytes | enum.Enum):
            text = value if type(value) is str else repr(value)
            for folder in folders.own:  # so that checkouts share a cache
                text = text.replace(str(folder), "")
            digest.update(f"{kind.__name__} {text!a}".encode())
        elif id(value) not in seen:
            seen[id(value)] = value
            parts = parts_of(value, names)
            digest.update(f"{kind.__name__} {len(parts)}".encode())
            pending += parts
    return digest.hexdigest()


def parts_of(value: Any, own_modules: set[str]) -> list[object]:
    kind = type(value)
    if issubclass(kind, dict):
        return [part for item in value.items() if str(item[0])[:2] != "__" for part in item]
    if issubclass(kind, list | tuple | set | frozenset):
        return list(value)
    if kind.__name__ == "constexpr":
        return [getattr(value, "value", None)]
    owner = value if issubclass(kind, type) else kind
    if kind is SimpleNamespace or owner.__module__ in own_modules:
        return [dict(getattr(value, "__dict__", {}))]
    return []
