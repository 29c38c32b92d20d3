"""Digests for the keys that the agent makes."""

import hashlib
import os

_digests: dict[tuple[str, int, int], str] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def file_digest(path: str) -> str | None:
    """None if the file cannot be read. A file is read again only once it has changed."""
    try:
        status = os.stat(path)
        identity = path, status.st_ino, status.st_ctime_ns
        if identity not in _digests:
            with open(path, "rb") as file:
                _digests[identity] = hashlib.sha256(file.read()).hexdigest()[:32]
    except OSError:
        return None
    return _digests[identity]
