"""The ctypes structs have the layouts of the installed headers."""

import ast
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


def claims_of_fields(name, kind):
    """No field hides in padding, and each is a pointer, float or integer as ctypes has it."""
    names = ", ".join(field for field, _ in kind._fields_)
    yield f"void bind({name} all) {{ auto [{names}] = all; }}"
    for field, held in kind._fields_:
        declared = f"decltype({name}::{field})"
        for trait, ctype in ("pointer", ctypes.c_void_p), ("floating_point", ctypes.c_float):
            yield f"static_assert(std::is_{trait}_v<{declared}> == {int(held is ctype)});"


def test_sizes_and_offsets_are_the_headers(tmp_path):
    claims = ["#include <cubinet_ops.h>", "#include <type_traits>"]
    for kind in structs_of(_abi) + structs_of(_ops_abi):
        name = "cubinet" + re.sub("[A-Z]", r"_\g<0>", kind.__name__).lower()
        claims.append(f"static_assert(sizeof({name}) == {ctypes.sizeof(kind)});")
        if kind in structs_of(_ops_abi):
            claims += claims_of_fields(name, kind)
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


def test_a_gemm_is_packed_in_the_order_of_its_fields():
    """Each argument is a variable with its field's name, and perhaps a suffix."""
    source = ast.parse((Path(cubinet.__file__).parent / "torch/_multiply.py").read_text())
    calls = [node for node in ast.walk(source) if isinstance(node, ast.Call)]
    (call,) = [call for call in calls if ast.unparse(call.func) == "_pack"]
    given = [re.sub("_(address|code)$", "", ast.unparse(argument)) for argument in call.args]
    fields = [field for field, _ in _ops_abi.GemmArgs._fields_]
    assert given == [*fields[: fields.index("a_scaling")], "options"]
