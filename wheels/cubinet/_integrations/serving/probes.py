"""Looks for what a release of a framework has added, since it may change what a layer computes."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from typing import Any

from cubinet._integrations.serving.decisions import decline_if


def check_fields(config: Any, known: Collection[str]) -> None:
    """Declines if a dataclass has a setting that is neither known nor at its default."""
    for field in dataclasses.fields(config):
        if field.name not in known:
            factory = field.default_factory
            default = field.default if factory is dataclasses.MISSING else factory()
            _check_default(config, field.name, default)


def check_constructor(instance: Any, base: type, known: Collection[str]) -> None:
    """The same for the arguments of a constructor, which the instance keeps under their names."""
    for name, parameter in inspect.signature(base).parameters.items():
        if name not in known:
            _check_default(instance, name, parameter.default)


def _check_default(owner: Any, name: str, default: object) -> None:
    value = getattr(owner, name, default)
    is_off = all(each is None or each is False for each in (value, default))
    is_default = is_off or value is default or (type(value) is type(default) and value == default)
    decline_if(not is_default, f"the setting {name} of {type(owner).__name__} is unknown")


def check_arguments(function: Callable[..., Any], known: Collection[str]) -> None:
    """Declines if a function that cubinet replaces may be given more than cubinet's takes."""
    for name, parameter in inspect.signature(function).parameters.items():
        is_named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        decline_if(
            is_named and name not in known,
            f"the argument {name} of {function.__qualname__} is unknown",
        )
