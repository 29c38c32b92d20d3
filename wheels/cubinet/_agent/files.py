"""Digests, portable paths and whole files, for the keys and caches that the agent makes."""

import hashlib
import os
import sys
import tempfile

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


def is_installed(folder: str) -> bool:
    """Whether an installer has put packages into this folder of sys.path."""
    return os.path.isdir(folder) and any(name.endswith(".dist-info") for name in os.listdir(folder))


def portable(text: str) -> str:
    """The text with one placeholder for all folders in which packages are installed."""
    sites = {form(path) for path in sys.path for form in (os.path.abspath, os.path.realpath)}
    for site in sorted(sites, key=len, reverse=True):
        if site + "/" in text and is_installed(site):
            text = text.replace(site + "/", "@site/")
    return text


def publish(path: str, content: bytes) -> None:
    """Writes a file so that another process finds all of it or none."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(".tmp", dir=os.path.dirname(path))
    with open(descriptor, "wb") as file:
        file.write(content)
    os.replace(temporary, path)
