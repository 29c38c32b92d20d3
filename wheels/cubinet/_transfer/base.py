"""What the protocols share."""

import ipaddress
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

HEAD_BYTES = 1 << 16  # of a recording, which nearly always hold its directory
MOST_BYTES = 16 << 30
SILENCE_SECONDS = 10  # after which a server counts as down


class Refusal(Exception):
    """An error whose text is cubinet's own, and so holds no credential."""


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_exposed(url: str) -> bool:
    """Whether others could change what comes from there, and so run code on this machine."""
    return urlsplit(url).scheme != "https" and not is_loopback(url)


def save(pieces: Iterable[bytes], path: Path, enough: int | None = None) -> None:
    """The file gets its name only after the last piece, where a protocol checks its digest."""
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        for piece in pieces:
            file.write(piece)
            if enough and file.tell() >= enough:
                break
            if file.tell() > MOST_BYTES:
                raise Refusal(f"it is over the limit of {MOST_BYTES >> 30} GiB")
    partial.rename(path)


class Storage(ABC):
    """An address that holds one recording, unless a subclass lists more."""

    @abstractmethod
    def read(self, name: str) -> Iterable[bytes]: ...

    def list(self, requirements: Sequence[str], heads: Path) -> Sequence[str]:
        name = "recording.cubinet"
        save(self.read(name), heads / name, HEAD_BYTES)
        return [name]

    def get(self, names: Sequence[str], folder: Path) -> None:
        for name in names:
            save(self.read(name), folder / name)
