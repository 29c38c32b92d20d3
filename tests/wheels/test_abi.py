"""The ctypes structs have the layouts of the installed headers."""

import ctypes
import re
from pathlib import Path

import cubinet
import pytest
from cubinet import _abi, _ops_abi
from cubinet._engine import packer
from running import run


def structs_of(module):
    values = vars(module).values()
    return [each for each in values if isinstance(each, type) and hasattr(each, "_fields_")]


def test_sizes_and_offsets_are_the_headers(tmp_path):
    claims = ["#include <cubinet_ops.h>"]
    for kind in structs_of(_abi) + structs_of(_ops_abi):
        name = "cubinet" + re.sub("[A-Z]", r"_\g<0>", kind.__name__).lower()
        claims.append(f"static_assert(sizeof({name}) == {ctypes.sizeof(kind)});")
        for field, _ in kind._fields_:
            place = getattr(kind, field)
            claims.append(f"static_assert(offsetof({name}, {field}) == {place.offset});")
            claims.append(f"static_assert(sizeof({name}::{field}) == {place.size});")
    for module in _abi, _ops_abi:
        numbers = {name: value for name, value in vars(module).items() if isinstance(value, int)}
        claims += [f"static_assert(CUBINET_{name} == {value});" for name, value in numbers.items()]
    assert len(claims) > 200
    (tmp_path / "claims.cpp").write_text("\n".join(claims))
    include = Path(cubinet.__file__).parent / "include"
    run("g++", "-std=c++17", "-fsyntax-only", "-I", include, tmp_path / "claims.cpp")


@pytest.mark.parametrize("kind", structs_of(_ops_abi))
def test_the_fast_packer_gives_the_same_bytes(kind):
    values = range(1, len(kind._fields_))
    assert packer(kind)(*values) == bytes(kind(ctypes.sizeof(kind), *values))
