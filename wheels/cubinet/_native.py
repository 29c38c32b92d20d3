"""libcubinet, loaded on first use, and what crosses its boundary: text, warnings and errors."""

import ctypes
import functools
import logging
import os
from collections.abc import Iterable
from typing import Any

from cubinet import _abi
from cubinet._files import LIBRARY

StrPath = str | os.PathLike[str]

SECRET_KEY_PREFIX = "cubinet-secret-key-"


class Error(RuntimeError):
    """A failure in the loader, the driver or the command. The message names the fix."""


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.cubinet_last_error.restype = ctypes.c_char_p
    return loaded


def failure(status: int, advice: str = "") -> Exception:
    """This thread's last error. `advice` is added if that is about a missing kernel."""
    message = os.fsdecode(library().cubinet_last_error())
    if status == _abi.INVALID_ARGUMENT:
        return ValueError(message)
    return Error(f"{message}\n{advice}" if advice and status == _abi.NO_KERNEL else message)


def call(function: str, *arguments: object, advice: str = "") -> None:
    if status := getattr(library(), f"cubinet_{function}")(*arguments):
        raise failure(status, advice)


def c_text(text: StrPath) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a null character, which no name or path can")
    return encoded


def c_texts(texts: Iterable[StrPath]) -> Any:
    encoded = [c_text(text) for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)


def key_files(trust: StrPath | Iterable[StrPath] | None) -> list[str]:
    """The paths in a `trust` argument. An empty list, as from a glob, must not mean anyone."""
    if trust is None:
        return []
    paths = [trust] if isinstance(trust, str | os.PathLike) else list(trust)
    if not paths:
        raise ValueError("trust names no key. Give the path of a .pub file, or None.")
    if any(SECRET_KEY_PREFIX in os.fspath(path) for path in paths):
        raise ValueError("trust holds a secret key. Give the path of its .pub file.")
    return [os.path.abspath(path) for path in paths]


def _log(_: object, message: bytes) -> None:
    logging.getLogger("cubinet").warning("cubinet: %s", os.fsdecode(message))


_WARN = _abi.Warn(_log)


def options_for(archives: Iterable[StrPath]) -> _abi.Options:
    paths = c_texts(archives)
    return _abi.Options(paths=paths, path_count=len(paths), warn=_WARN)
