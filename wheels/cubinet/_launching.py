"""Lays out a launch's configuration and arguments in memory, and hands them to the loader."""

import ctypes
import struct
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from cubinet._arguments import Extent, stream_of, triple, uint32
from cubinet._handle import SetHandle
from cubinet._native import failure, library
from cubinet._parameters import Parameter
from cubinet._shortcuts import CONFIG, CONFIG_SIZE, Shortcut, form_of, write_shortcut

# Room for the configuration and the arguments, and what cubinet_launch gets for it.
Buffer = tuple[Any, tuple[object, ...]]

_SHORTCUTS_KEPT = 64


class Launcher:
    """Thread-safe: each launch takes a buffer that no other is using."""

    def __init__(
        self,
        name: str,
        address: int,
        device: int,
        parameters: Sequence[Parameter],
        owner: SetHandle,
    ) -> None:
        self._name = name
        self._address = address
        self._device = device
        self._parameters = parameters
        self._owner = owner
        self._native = library().cubinet_launch
        self._buffers: list[Buffer] = []
        self._shortcuts: dict[object, Shortcut | None] = {}
        # That of the latest form of call. It takes the arguments of `launch`.
        self.shortcut: Shortcut = lambda *_: False

    def __deepcopy__(self, _: object) -> "Launcher":
        return self

    def launch(
        self,
        grid: Extent,
        block: Extent | None,
        cluster: Extent | None,
        shared_memory: int,
        dependent: bool,
        stream: object,
        arguments: tuple[object, ...],
    ) -> None:
        if len(arguments) != len(self._parameters):
            raise ValueError(
                f"{self._name} takes {len(self._parameters)} arguments, not {len(arguments)}"
            )
        if shortcut := self._shortcut_for((grid, block, cluster), arguments):
            self.shortcut = shortcut
            if shortcut(grid, block, cluster, shared_memory, dependent, stream, arguments):
                return
        handle = stream_of(stream, arguments, self._device)
        config = struct.pack(
            CONFIG,
            CONFIG_SIZE,
            *triple("grid", grid),
            *([0, 0, 0] if block is None else triple("block", block)),
            *([0, 0, 0] if cluster is None else triple("cluster", cluster)),
            uint32("shared_memory", shared_memory, 0),
            bool(dependent),
            handle,
        )
        content = config + self._encoded(arguments, handle)
        try:
            taken = self._buffers.pop()
        except IndexError:
            taken = self._new_buffer()
        taken[0].raw = content
        if status := self._owner.call(self._native, taken[1]):
            raise failure(status)
        self._buffers.append(taken)

    def _shortcut_for(
        self, extents: Sequence[object], arguments: Sequence[object]
    ) -> Shortcut | None:
        forms = [form for form in map(form_of, extents) if form is not None]
        if len(forms) != len(extents) or extents[0] is None:
            return None
        types = tuple(map(type, arguments))
        key = types, *forms
        if key not in self._shortcuts and len(self._shortcuts) < _SHORTCUTS_KEPT:
            scope = {
                "device": self._device,
                "buffers": self._buffers,
                "new_buffer": self._new_buffer,
                "call": self._owner.call,
                "native": self._native,
                "failure": failure,
            }
            self._shortcuts[key] = write_shortcut(self._parameters, types, forms, scope)
        return self._shortcuts.get(key)

    def _new_buffer(self) -> Buffer:
        sizes = [parameter.size for parameter in self._parameters]
        buffer = ctypes.create_string_buffer(CONFIG_SIZE + sum(sizes))
        start, count = ctypes.addressof(buffer) + CONFIG_SIZE, len(sizes)
        pointers = (c_void_p * count)(*(start + sum(sizes[:i]) for i in range(count)))
        # ctypes takes these forms without converting them again.
        arrays = byref(buffer), byref(pointers), byref((c_size_t * count)(*sizes))
        return buffer, (c_void_p.from_param(self._address), *arrays, c_size_t.from_param(count))

    def _encoded(self, arguments: Sequence[object], stream: int) -> bytes:
        encoded: list[bytes] = []
        for value, parameter in zip(arguments, self._parameters, strict=True):
            try:
                encoded.append(parameter.encode(value, self._device, stream))
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"argument {len(encoded) + 1} of {self._name}: {error}") from None
        return b"".join(encoded)
