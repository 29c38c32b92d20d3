"""Keeps the bytecode of installed modules, which uv and many images leave out.

A file is named by the hash of its source, so it serves at any path and is never stale. The
program's own files are left alone, since a recording must not hold what they may contain.

This runs within every import, so it must itself import nothing later on.
"""

from __future__ import annotations

import _imp
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source, source_hash
from types import CodeType, ModuleType

from ..command import settings
from ..files import is_installed, publish

_rename = _imp._fix_co_filename  # type: ignore[attr-defined]
_installed = {os.path.dirname(os.__file__): True}


def _is_installed_module(name: str, path: str) -> bool:
    folder = path
    for _ in range(name.count(".") + 1 + path.endswith("/__init__.py")):
        folder = folder.rpartition("/")[0]
    if folder not in _installed:
        # A package may put a folder of its own on the path, as CuTe DSL does.
        sites = (site for site in sys.path if site and f"{folder}/".startswith(f"{site}/"))
        _installed[folder] = any(
            _installed.get(site, True) and is_installed(site) for site in sites
        )
    return _installed[folder]


def _load(file: str, path: str) -> CodeType | None:
    try:
        with open(file, "rb") as stored:
            code: CodeType = marshal.loads(stored.read())
    except (OSError, EOFError, ValueError):
        return None
    _rename(code, path)
    return code


def _store(file: str, code: CodeType) -> None:
    path = code.co_filename
    _rename(code, "")
    publish(file, marshal.dumps(code))
    _rename(code, path)


def cache_bytecode(_: ModuleType) -> None:
    folder = os.environ["CUBINET_BYTECODE_CACHE"]
    if not os.path.isdir(folder):  # the variables came from another machine
        return
    folder += f"/{sys.implementation.cache_tag}-{sys.flags.optimize}"
    _installed.update({os.getcwd(): False, os.path.dirname(os.path.realpath(sys.argv[0])): False})
    # Another machine may lack the bytecode that this one has.
    keeps_all = settings().is_recording
    original = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        name, path = fullname, loader.path
        # A subclass may compile in a way of its own, and a program may load a file by itself.
        is_plain = type(loader) is SourceFileLoader and type(name) is type(path) is str
        if not is_plain or not _is_installed_module(name, path):
            return original(loader, name)
        has_own = os.path.exists(cache_from_source(path))
        if has_own and not keeps_all:
            return original(loader, name)
        source = loader.get_data(path)
        file = f"{folder}/{name}.{source_hash(source).hex()}.pyc"
        if found := _load(file, path):
            return found
        try:
            # Python checks its own bytecode only by the source's time and size.
            code = loader.source_to_code(source, path) if has_own else original(loader, name)
        except SyntaxError:  # a warning may count as one, but does not in finished bytecode
            return original(loader, name)
        if code and loader.get_data(path) == source:
            _store(file, code)
        return code

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
