"""A kernel's parameters, and the Python values that each takes."""

import ctypes
import numbers
import re
import struct
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from cubinet import _arguments

_INTEGER = re.compile(r"((un)?signed|signless|char|short|int|long|__int128|wchar_t|char\d+_t| )+")
_FLOATS = {
    "float": "float32",
    "double": "float64",
    **dict.fromkeys(["__half", "c10::Half", "cutlass::half_t"], "float16"),
    **dict.fromkeys(["__nv_bfloat16", "c10::BFloat16", "cutlass::bfloat16_t"], "bfloat16"),
}
# Patterns of the dtypes that a pointer to each type takes. Any other pointer takes any tensor.
_POINTEES = {
    **_FLOATS,
    "bool": "bool",
    **dict.fromkeys(["char", "signed char", "unsigned char"], "u?int8|bool|float[48]_.*"),
    **dict.fromkeys(["short", "unsigned short"], "u?int16"),
    **dict.fromkeys(["int", "unsigned int"], "u?int32"),
    **dict.fromkeys(["long", "unsigned long", "long long", "unsigned long long"], "u?int64"),
    **dict.fromkeys(
        ["__nv_fp8_e4m3", "c10::Float8_e4m3fn", "cutlass::float_e4m3_t"], "float8_e4m3fn|uint8"
    ),
    **dict.fromkeys(
        ["__nv_fp8_e5m2", "c10::Float8_e5m2", "cutlass::float_e5m2_t"], "float8_e5m2|uint8"
    ),
}


class Kind(Enum):
    UNKNOWN = auto()
    POINTER = auto()
    BOOL = auto()
    SIGNED = auto()
    UNSIGNED = auto()  # and enums and signless integers, whose sign is not recorded
    FLOAT = auto()
    CLASS = auto()


@dataclass(frozen=True)
class Parameter:
    type: str
    size: int
    kind: Kind
    dtypes: str = ".*"  # a pattern

    def takes_dtype(self, dtype: str) -> bool:
        return re.fullmatch(self.dtypes, dtype) is not None

    def encode(self, value: Any, device: int, stream: int) -> bytes:
        """Converts as C++ would, except that no value is cut to fit."""
        if self.kind is Kind.UNKNOWN:
            return _arguments.encode(value, self.size, device, stream)
        if self.kind is not Kind.CLASS:
            value = _plain(value)
        if self.kind is Kind.POINTER and hasattr(value, "__dlpack__"):
            memory = _arguments.memory_of(value, device, stream)
            if not self.takes_dtype(memory.dtype):
                raise TypeError(
                    f"the kernel takes {self.type}, and the tensor holds {memory.dtype}"
                )
            value = _arguments.address_of(memory)
        elif not self._takes(value):
            given = "a tensor" if hasattr(value, "__dlpack__") else f"a {type(value).__name__}"
            raise TypeError(f"the kernel takes {self.type}, and {given} cannot be passed as that")
        if isinstance(value, int | float):
            if self.kind is Kind.FLOAT:
                return _float_bytes(value, self.dtypes)
            if self.kind is Kind.SIGNED and value >= 1 << 8 * self.size - 1:
                raise ValueError(f"{value} is too large for the kernel's {self.type}")
            if self.kind is Kind.BOOL:
                value = bool(value)
        return _arguments.encode(value, self.size, device, stream)

    def _takes(self, value: object) -> bool:
        if value is None:
            return self.kind is Kind.POINTER
        if isinstance(value, float):
            return self.kind is Kind.FLOAT
        if isinstance(value, int):
            return self.kind is not Kind.CLASS and not (
                self.kind is Kind.POINTER and isinstance(value, bool)
            )
        return (
            not hasattr(value, "__dlpack__")
            and not isinstance(value, numbers.Complex)
            or (self.kind is Kind.CLASS and isinstance(value, numbers.Complex))
        )


def parameter_of(type_name: str | None, size: int) -> Parameter:
    if type_name is None:
        return Parameter("", size, Kind.UNKNOWN)
    bare = re.sub(r"\b(const|volatile)\b ?", "", type_name).replace(" *", "*")
    if re.search(r"[*&]", bare.rpartition(">")[2]) and "::*" not in bare:
        dtypes = "u?int64" if bare.endswith("**") else _POINTEES.get(bare[:-1], ".*")
        return Parameter(type_name, size, Kind.POINTER, dtypes)
    if bare in _FLOATS:
        return Parameter(type_name, size, Kind.FLOAT, _FLOATS[bare])
    if bare == "bool":
        return Parameter(type_name, size, Kind.BOOL)
    if bare.startswith("enum ") or _INTEGER.fullmatch(bare):
        signed = not bare.startswith(("enum ", "unsigned", "signless", "char"))
        return Parameter(type_name, size, Kind.SIGNED if signed else Kind.UNSIGNED)
    return Parameter(type_name, size, Kind.CLASS)


def _plain(value: Any) -> Any:
    """A ctypes or NumPy number as Python's own."""
    if isinstance(value, ctypes._SimpleCData) and not isinstance(
        value, ctypes.c_char_p | ctypes.c_wchar_p
    ):
        return value.value
    if isinstance(value, numbers.Integral) and not isinstance(value, int):
        return int(value)
    if isinstance(value, numbers.Real) and not isinstance(value, int):
        return float(value)
    return value


def _float_bytes(value: float, dtype: str) -> bytes:
    try:
        if dtype != "bfloat16":
            return struct.pack(
                {"float16": "=e", "float32": "=f", "float64": "=d"}[dtype], float(value)
            )
        (bits,) = struct.unpack("=I", struct.pack("=f", float(value)))
        rounded = bits + 0x7FFF + (bits >> 16 & 1)  # to nearest, ties to even
        if bits & 0x7F80_0000 == 0x7F80_0000:  # infinity or NaN
            rounded = bits
        elif rounded & 0x7F80_0000 == 0x7F80_0000:
            raise OverflowError
        return struct.pack("=H", rounded >> 16)
    except OverflowError:
        raise ValueError(
            f"{value} is too large for a float of {int(dtype[-2:]) // 8} bytes"
        ) from None
