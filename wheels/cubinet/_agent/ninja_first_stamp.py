"""Reads cubinet 0.1's stamp of a FlashInfer module, which docs/reference/format.md defines."""

import hashlib
import re
from pathlib import Path

_HEADERS = ".h", ".hpp", ".cuh", ".inc", ".inl"


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def matches_first_stamp(folder: Path) -> bool:
    recorded = _content(folder / "cubinet-stamp.txt")
    # Once Ninja has built here, the library is no longer the recorded one.
    if not recorded or (folder / ".ninja_deps").exists():
        return False
    fields: list[bytes] = []
    folders = set()
    text = (folder / "build.ninja").read_text().replace("$\n", "").replace("$ ", "\0")
    for line in text.splitlines():
        words = re.sub(
            r"(?<!\S)(?:-isystem +\S+|-ccbin +\S+|-[IL]\S*|\S*\.o:?(?!\S))", "", line
        ).split()
        if not words or re.fullmatch(r"cuda_home|cxx|nvcc|.*_launcher", words[0]):
            continue
        for word in (word.replace("\0", " ") for word in words):
            path = Path(word)
            fields.append((path.name if path.is_absolute() else word).encode())
            if words[0] != "build" or not path.is_absolute() or word.endswith(":"):
                continue
            fields.append(_content(path))
            if path.parent not in folders:
                folders.add(path.parent)
                for header in sorted(
                    file for file in path.parent.glob("*") if file.suffix in _HEADERS
                ):
                    fields += [header.name.encode(), _content(header)]
    framed = b"".join(len(field).to_bytes(8, "little") + field for field in fields)
    return hashlib.blake2b(framed, digest_size=32).hexdigest().encode() == recorded
