"""The numeric suite's ctypes structs have the layouts of the installed headers."""

import ctypes
import re
from pathlib import Path

import cubinet
from cubinet._check.suite import abi
from running import run


def structs_of(module):
    values = vars(module).values()
    return [each for each in values if isinstance(each, type) and hasattr(each, "_fields_")]


def claims_of_fields(name, kind):
    """No field hides in padding, and each is a pointer, float or integer as ctypes has it."""
    names = ", ".join(field for field, _ in kind._fields_)
    yield f"void bind({name} all) {{ auto [{names}] = all; }}"
    for field, held in kind._fields_:
        declared = f"decltype({name}::{field})"
        code = held._type_ if isinstance(held._type_, str) else "P"  # as the struct module has it
        for trait, codes in ("pointer", "Pz"), ("floating_point", "fd"):
            yield f"static_assert(std::is_{trait}_v<{declared}> == {int(code in codes)});"


def test_sizes_and_offsets_are_the_headers(tmp_path):
    claims = ["#include <cubinet_ops.h>", "#include <type_traits>"]
    for kind in structs_of(abi):
        name = "cubinet" + re.sub("[A-Z]", r"_\g<0>", kind.__name__).lower()
        claims.append(f"static_assert(sizeof({name}) == {ctypes.sizeof(kind)});")
        claims += claims_of_fields(name, kind)
        for field, _ in kind._fields_:
            place = getattr(kind, field)
            claims.append(f"static_assert(offsetof({name}, {field}) == {place.offset});")
            claims.append(f"static_assert(sizeof({name}::{field}) == {place.size});")
    numbers = {name: value for name, value in vars(abi).items() if isinstance(value, int)}
    claims += [f"static_assert(CUBINET_{name} == {value});" for name, value in numbers.items()]
    assert len(claims) > 200
    (tmp_path / "claims.cpp").write_text("\n".join(claims))
    include = Path(cubinet.__file__).parent / "include"
    run("g++", "-std=c++17", "-fsyntax-only", "-I", include, tmp_path / "claims.cpp")
