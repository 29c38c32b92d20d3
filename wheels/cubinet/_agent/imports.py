"""Watches imports: applies each hook after its module has run, and checks where packages lie."""

from __future__ import annotations

import importlib
import os
import sys

from .command import cache_root, report, settings

# Every Python process of the command imports this file, and `typing` takes long to import.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class Hook:
    """A function of the agent that is given a module once that has been imported."""

    def __init__(self, module: str, place: str, fail: Callable[[Hook, Exception], None]) -> None:
        """`place` is "file:function". `fail` is told if the function raises."""
        self.module, self._fail = module, fail
        self._file, self.function = place.split(":")

    def apply(self, module: ModuleType) -> None:
        try:
            getattr(importlib.import_module(f".{self._file}", __package__), self.function)(module)
        except Exception as error:
            self._fail(self, error)


class ImportWatcher:
    """A finder that finds nothing itself. It asks the other finders, and watches what they find."""

    def __init__(self, hooks: list[Hook]) -> None:
        self._hooks: dict[str, list[Hook]] = {}
        for hook in hooks:
            self._hooks.setdefault(hook.module, []).append(hook)
        self._asking: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._asking or (name not in self._hooks and name not in settings().packages):
            return None
        self._asking.add(name)  # another finder may ask all the others too
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._asking.discard(name)
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return spec
        if name in settings().packages:
            _check_location(name, os.path.dirname(spec.origin or ""))
        if name not in self._hooks:
            return spec
        execute = spec.loader.exec_module  # type: ignore[union-attr]

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            for hook in self._hooks[name] if module.__name__ == name else ():
                hook.apply(module)

        spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign, union-attr]
        return spec


def _releases_beside(folder: str) -> set[str]:
    site, name = os.path.split(folder)
    return {each for each in os.listdir(site) if name in each and each.endswith(".dist-info")}


def _check_location(name: str, folder: str) -> None:
    """The parts were chosen for the package that cubinet found, which a checkout may hide."""
    expected, variables = settings().packages[name]
    if not os.path.isdir(folder) or os.path.realpath(folder) == os.path.realpath(expected):
        return
    if os.path.isdir(expected) and _releases_beside(folder) == _releases_beside(expected) != set():
        return
    report("python", sys.executable, os.pathsep.join(map(os.path.abspath, sys.path)))
    if not variables:
        return
    import hashlib

    other = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    for variable in variables:
        os.environ[variable] = f"{cache_root()}/cubinet-unrecorded/{other}/{variable}"
    report(
        "work",
        name,
        "package",
        folder,
        f"the command imports this copy, but the parts were chosen for {expected}, so they are not"
        " used. Name the command's Python with --python, and put checkouts on PYTHONPATH",
    )
