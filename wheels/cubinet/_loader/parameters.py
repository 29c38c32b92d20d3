"""Reads from a parameter's C++ type which Python values it takes.

Imported code has no recorded types. Its mangled name then gives them, or else its PTX their kinds.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag

from cubinet import _native

_INTEGER = re.compile(r"((un)?signed|signless|char|short|int|long|__int128|wchar_t|char\d+_t| )+")
_FLOATS = {
    "float": "float32",
    "double": "float64",
    **dict.fromkeys(["__half", "c10::Half", "cutlass::half_t"], "float16"),
    **dict.fromkeys(["__nv_bfloat16", "c10::BFloat16", "cutlass::bfloat16_t"], "bfloat16"),
}
# The dtypes that a pointer to each type takes. Any other pointer takes any tensor.
_POINTEES = {
    **_FLOATS,
    "bool": "bool",
    **dict.fromkeys(["char", "signed char", "unsigned char"], "int8 uint8 bool float4_ float8_"),
    **dict.fromkeys(["short", "unsigned short"], "int16 uint16"),
    **dict.fromkeys(["int", "unsigned int"], "int32 uint32"),
    **dict.fromkeys(["long", "unsigned long", "long long", "unsigned long long"], "int64 uint64"),
    **dict.fromkeys(
        ["__nv_fp8_e4m3", "c10::Float8_e4m3fn", "cutlass::float_e4m3_t"], "float8_e4m3fn uint8"
    ),
    **dict.fromkeys(
        ["__nv_fp8_e5m2", "c10::Float8_e5m2", "cutlass::float_e5m2_t"], "float8_e5m2 uint8"
    ),
}


class Kind(IntEnum):
    """As Parameter::Kind in wheels/native/loader/arguments.hpp, which converts the values."""

    UNKNOWN = 0
    POINTER = 1
    BOOL = 2
    SIGNED = 3
    UNSIGNED = 4  # and enums and signless integers, whose sign is not recorded
    FLOAT = 5
    CLASS = 6


class _Flag(IntFlag):
    """cubinet_argument_flags."""

    FLOAT = 1
    INTEGER = 2
    READ_ONLY = 4


@dataclass(frozen=True)
class Parameter:
    type: str
    size: int
    kind: Kind
    dtypes: tuple[str, ...] = ()  # a name that ends in "_" stands for all that start so
    may_write: bool = False  # through a pointer


def _typed(type_name: str, size: int) -> Parameter:
    bare = re.sub(r"\b(const|volatile)\b ?", "", type_name).replace(" *", "*")
    if re.search(r"[*&]", bare.rpartition(">")[2]) and "::*" not in bare:
        dtypes = _POINTEES.get("long" if bare.endswith("**") else bare[:-1], "")
        pointee = re.sub(r"<.*>", "", type_name).rpartition("*")[0].rpartition("*")[2]
        is_const = "const" in pointee.split()
        return Parameter(type_name, size, Kind.POINTER, tuple(dtypes.split()), not is_const)
    if bare in _FLOATS:
        return Parameter(type_name, size, Kind.FLOAT, (_FLOATS[bare],))
    if bare == "bool":
        return Parameter(type_name, size, Kind.BOOL)
    if bare.startswith("enum ") or _INTEGER.fullmatch(bare):
        signed = not bare.startswith(("enum ", "unsigned", "signless", "char"))
        return Parameter(type_name, size, Kind.SIGNED if signed else Kind.UNSIGNED)
    return Parameter(type_name, size, Kind.CLASS)


def _types_in(symbol: str) -> list[str]:
    """Those in the last parentheses of its demangled name, which a C function lacks."""
    text = _native.demangle(symbol)
    types: list[str] = []
    parentheses, brackets, end = 0, 0, len(text) - 1
    for at in reversed(range(len(text) if text.endswith(")") else 0)):
        parentheses += (text[at] == ")") - (text[at] == "(")
        if parentheses == 1:  # deeper down, < and > may be comparisons
            brackets += (text[at] == ">") - (text[at] == "<")
        if parentheses == 0 or (text[at], parentheses, brackets) == (",", 1, 0):
            types.insert(0, text[at + 1 : end].strip())
            end = at
        if parentheses == 0:
            break
    return types


def _untyped(spelt: str | None, size: int, flags: int) -> Parameter:
    # A mangled name does not tell a struct from an enum or from a template's alias of a number.
    if spelt and (parameter := _typed(spelt, size)).kind != Kind.CLASS:
        return parameter
    if flags & _Flag.FLOAT:
        return _typed("float" if size == 4 else "double", size)
    if flags & _Flag.INTEGER and size == 8:
        return Parameter("an integer or a pointer", size, Kind.POINTER, may_write=True)
    if flags & _Flag.INTEGER:
        return Parameter("an integer", size, Kind.UNSIGNED)
    return Parameter("", size, Kind.UNKNOWN, may_write=True)


def parameters_of(
    symbol: str, sizes: Sequence[int], types: Sequence[str] | None, flags: Sequence[int]
) -> list[Parameter]:
    flags = flags or [0] * len(sizes)
    if types is None:
        spelt: Sequence[str | None] = _types_in(symbol)
        spelt = spelt if len(spelt) == len(sizes) else [None] * len(sizes)
        parameters = list(map(_untyped, spelt, sizes, flags))
    else:
        parameters = list(map(_typed, types, sizes))
    return [
        replace(each, may_write=False) if own & _Flag.READ_ONLY else each
        for each, own in zip(parameters, flags, strict=True)
    ]
