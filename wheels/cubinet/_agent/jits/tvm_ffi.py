"""TVM FFI: finds a module whose sources lie in a package at any install path."""

from typing import Any

from ..command import cache_root, report
from ..files import portable
from ..patching import Function, around


def hook_keys(extension: Any) -> None:
    def without_paths(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(without_paths, value))
        if not isinstance(value, str):
            return value
        text = portable(value).replace(cache_root(), "@caches")
        if text.startswith("/") and "\n" not in text and not text.startswith("/usr/"):
            report("bound", "tvm_ffi", f"its key holds the path {text}")
        return text

    @around(extension, "_hash_sources")
    def make_key(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return original(*without_paths(args), **kwargs)
