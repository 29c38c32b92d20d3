"""FlashInfer: finds its tuning and its CuTe objects in any install of the same wheels."""

import functools
import re
from importlib import metadata
from typing import Any

from ..files import digest
from ..patching import Function, around


@functools.cache
def _wheel_digest(name: str) -> str:
    """Scripts, bytecode, the installer's own files and the order differ between two installs."""
    lines = (metadata.distribution(name).read_text("RECORD") or "").splitlines()
    return digest(sorted(line for line in lines if not re.match(r"\.\.|bin/|.*(-info/|\.pyc,)", line)))


def hook_fingerprint(cute_dsl_core: Any) -> None:
    @around(cute_dsl_core, "_get_cute_dsl_version")
    def fingerprint(original: Function) -> str:
        hashed = r"([\w-]+)==([^:;]+):[0-9a-f]{64}"
        text = re.sub(hashed, lambda m: f"{m[1]}=={m[2]}:{_wheel_digest(m[1])}", original())
        # It also lists a copy that another one hides.
        return ";".join(dict.fromkeys(text.split(";")))
