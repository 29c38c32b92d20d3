"""The structs and enums of cubinet.h, for ctypes."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_int,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

INVALID_ARGUMENT, NO_KERNEL = 1, 7
STRICT, ALLOW_DEBUG = 1, 2

Warn = CFUNCTYPE(None, c_void_p, c_char_p)


class _Sized(Structure):
    def __init__(self, **fields: Any) -> None:
        super().__init__(size=sizeof(self), **fields)


class Param(Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


Miss = CFUNCTYPE(c_void_p, c_void_p, c_int, c_char_p, c_char_p, POINTER(Param), c_size_t)


class Options(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("lock", c_char_p),
        ("paths", POINTER(c_char_p)),
        ("path_count", c_size_t),
        ("images", c_void_p),
        ("image_count", c_size_t),
        ("required", POINTER(c_char_p)),
        ("required_count", c_size_t),
        ("flags", c_uint32),
        ("warn", Warn),
        ("warn_user", c_void_p),
        ("miss", Miss),
        ("miss_user", c_void_p),
        ("trust", c_char_p),
    )


class Profile(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("cubins", c_size_t),
        ("ptx", c_size_t),
        ("open_seconds", c_double),
        ("read_seconds", c_double),
        ("driver_seconds", c_double),
        ("skipped", c_char_p),
    )


class KernelInfo(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("implementation", c_char_p),
        ("params", POINTER(Param)),
        ("param_count", c_size_t),
        ("target", c_char_p),
        ("symbol", c_char_p),
        ("archive", c_char_p),
        ("argument_sizes", POINTER(c_uint32)),
        ("argument_count", c_size_t),
        ("registers", c_uint32),
        ("loaded", c_int),
        ("read_seconds", c_double),
        ("driver_seconds", c_double),
        ("argument_types", POINTER(c_char_p)),
    )


class Tiling(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("address", c_void_p),
        ("type", c_char_p),
        ("rank", c_uint32),
        ("shape", c_uint64 * 5),
        ("strides", c_uint64 * 5),
        ("box", c_uint32 * 5),
        ("swizzle", c_uint32),
    )


class LaunchConfig(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("cluster", c_uint32 * 3),
        ("shared_memory", c_uint32),
        ("dependent", c_int),
        ("stream", c_void_p),
    )
