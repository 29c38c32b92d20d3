"""A framework's settings as a later release might have them."""

import dataclasses


def with_field(config, value):
    """The dataclass with one more field, `novelty`, whose default is 0."""
    fields = [("novelty", int, dataclasses.field(default=0))]
    frozen = type(config).__dataclass_params__.frozen
    kind = dataclasses.make_dataclass("Later", fields, bases=(type(config),), frozen=frozen)
    later = object.__new__(kind)
    for field in dataclasses.fields(config):
        object.__setattr__(later, field.name, getattr(config, field.name))
    object.__setattr__(later, "novelty", value)
    return later
