"""Portable paths and whole files, for the keys and caches that the agent makes."""

import os
import sys
from contextlib import suppress


def is_installed(folder: str) -> bool:
    """Whether an installer has put packages into this folder of sys.path."""
    try:
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    except OSError:
        return False


def portable(text: str) -> str:
    """The text with one placeholder for all folders in which packages are installed."""
    sites = {form(path) for path in sys.path for form in (os.path.abspath, os.path.realpath)}
    for site in sorted(sites, key=len, reverse=True):
        if site + "/" in text and is_installed(site):
            text = text.replace(site + "/", "@site/")
    return text


def publish(path: str, content: bytes) -> None:
    """Writes a cache's file so that another process finds all of it or none.

    The program works without the file, so a full disk is no reason to stop it.
    """
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(temporary, "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    except OSError:
        with suppress(OSError):
            os.remove(temporary)
