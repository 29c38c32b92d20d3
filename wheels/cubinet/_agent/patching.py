"""Replaces a function of another package in memory."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Function = Callable[..., Any]


def around(owner: Any, name: str) -> Callable[[Function], None]:
    """Has `owner.name(...)` call `hook(original, ...)`.

    Raises unless the original starts with the parameters that the hook names.
    """
    original = getattr(owner, name)

    def install(hook: Function) -> None:
        expected = list(hook.__code__.co_varnames[1 : hook.__code__.co_argcount])
        if expected:
            import inspect

            if list(inspect.signature(original).parameters)[: len(expected)] != expected:
                raise TypeError(f"{name} does not start with the parameters {', '.join(expected)}")

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return hook(original, *args, **kwargs)

        setattr(owner, name, replacement)
        if not isinstance(owner, ModuleType):
            return
        # The package's other modules may have imported the function by name.
        package = owner.__name__.partition(".")[0] + "."
        for other, module in list(sys.modules.items()):
            is_plain = other.startswith(package) and type(module) is ModuleType
            if is_plain and vars(module).get(name) is original:
                setattr(module, name, replacement)

    return install
