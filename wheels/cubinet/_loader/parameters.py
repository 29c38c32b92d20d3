"""Reads from a parameter's C++ type which Python values it takes."""

import re
from dataclasses import dataclass
from enum import IntEnum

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


@dataclass(frozen=True)
class Parameter:
    type: str
    size: int
    kind: Kind
    dtypes: tuple[str, ...] = ()  # a name that ends in "_" stands for all that start so


def parameter_of(type_name: str | None, size: int) -> Parameter:
    if type_name is None:
        return Parameter("", size, Kind.UNKNOWN)
    bare = re.sub(r"\b(const|volatile)\b ?", "", type_name).replace(" *", "*")
    if re.search(r"[*&]", bare.rpartition(">")[2]) and "::*" not in bare:
        dtypes = _POINTEES.get("long" if bare.endswith("**") else bare[:-1], "")
        return Parameter(type_name, size, Kind.POINTER, tuple(dtypes.split()))
    if bare in _FLOATS:
        return Parameter(type_name, size, Kind.FLOAT, (_FLOATS[bare],))
    if bare == "bool":
        return Parameter(type_name, size, Kind.BOOL)
    if bare.startswith("enum ") or _INTEGER.fullmatch(bare):
        signed = not bare.startswith(("enum ", "unsigned", "signless", "char"))
        return Parameter(type_name, size, Kind.SIGNED if signed else Kind.UNSIGNED)
    return Parameter(type_name, size, Kind.CLASS)
