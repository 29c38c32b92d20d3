"""FlashInfer: finds its tuning and its CuTe objects in any install of the same wheels."""

import functools
import hashlib
import os
import re
import sys
from importlib import metadata
from types import SimpleNamespace
from typing import Any

from ..digests import digest
from ..files import portable
from ..patching import Function, around


@functools.cache
def _wheel_digest(name: str) -> str:
    """Scripts, bytecode, the installer's own files and the order differ between two installs."""
    lines = (metadata.distribution(name).read_text("RECORD") or "").splitlines()
    return digest(
        sorted(line for line in lines if not re.match(r"\.\.|bin/|.*(-info/|\.pyc,)", line))
    )


class _PathlessHash:
    """SHA-256, of paths without their install folder and of all else as it is."""

    def __init__(self, data: bytes = b"") -> None:
        self._hash = hashlib.sha256()
        self.hexdigest, self.digest = self._hash.hexdigest, self._hash.digest
        self.update(data)

    def update(self, data: bytes) -> None:
        self._hash.update(os.fsencode(portable(os.fsdecode(data))) if data[:1] == b"/" else data)


def hook_keys(cute_dsl_core: Any) -> None:
    # That function hashes each source's path along with its content.
    sources = sys.modules[cute_dsl_core._hash_source_files.__module__]
    vars(sources)["hashlib"] = SimpleNamespace(**vars(hashlib) | {"sha256": _PathlessHash})

    @around(cute_dsl_core, "_get_cute_dsl_version")
    def fingerprint(original: Function) -> str:
        hashed = r"([\w-]+)==([^:;]+):[0-9a-f]{64}"
        text = re.sub(hashed, lambda m: f"{m[1]}=={m[2]}:{_wheel_digest(m[1])}", original())
        # It also lists a copy that another one hides.
        return ";".join(dict.fromkeys(text.split(";")))
