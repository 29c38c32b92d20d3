"""SGLang's own JIT: finds its modules with the toolkit at another path, or with none."""

import re
from typing import Any

from ..command import settings
from ..files import portable
from ..patching import Function, around


def hook_cache(cache: Any) -> None:
    cuda_home = cache.toolchain.cuda_home

    # SGLang replaces only real paths, and /usr/local/cuda is a link. The toolkit in wheels has
    # other names for the CUDA runtime and its folder.
    @around(cache, "_normalize_text")
    def normalize(original: Function, text: str) -> Any:
        text = text.replace(cuda_home().rstrip("/") + "/", "<toolkit>/")
        text = re.sub(r"<toolkit>/lib\b", "<toolkit>/lib64", text)
        return original(portable(re.sub(r"-l:libcudart\.so[.\d]*", "-lcudart", text)))

    # A machine with no compiler has none of its headers either.
    @around(cache, "_refresh")
    def hash_headers(original: Function, entries: list[Any]) -> Any:
        if not settings().lacks_compiler:
            return original(entries)
        own = [entry for entry in entries if entry.root not in ("toolkit", "sys")]
        return (entries, []) if original(own)[0] == own else original(entries)
