"""The public keys that a program trusts."""

import os
from collections.abc import Iterable

from cubinet._loader.files import StrPath

SECRET_KEY_PREFIX = "cubinet-secret-key-"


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
