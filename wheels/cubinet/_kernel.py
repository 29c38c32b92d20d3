"""One variant on one device."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_int64, c_size_t, c_void_p, create_string_buffer
from dataclasses import dataclass
from typing import Any

from cubinet import _abi, _arguments
from cubinet._arguments import Extent, uint32
from cubinet._handle import SetHandle
from cubinet._launching import Launcher
from cubinet._native import c_text, call
from cubinet._parameters import parameter_of

_MAPS_KEPT = 1024


@dataclass(frozen=True)
class Variable:
    """A device variable. `torch.as_tensor` and `cupy.asarray` view it as bytes."""

    address: int
    size: int

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        return {
            "shape": (self.size,),
            "typestr": "|u1",
            "data": (self.address, False),
            "version": 2,
        }


class Kernel:
    """Comes from `KernelSet.find` or `.variants`, and is valid until that set is closed."""

    def __init__(self, address: int, device: int, owner: SetHandle) -> None:
        self._address = address
        self._owner = owner
        self.device = device
        with self._info() as info:
            self.name = os.fsdecode(info.name)
            self.implementation = os.fsdecode(info.implementation)
            self.params = {
                os.fsdecode(param.name): os.fsdecode(param.value)
                for param in info.params[: info.param_count]
            }
            self.argument_sizes: tuple[int, ...] = tuple(info.argument_sizes[: info.argument_count])
            self.argument_types: tuple[str, ...] | None = None
            if info.argument_types or not info.argument_count:
                self.argument_types = tuple(
                    map(os.fsdecode, info.argument_types[: info.argument_count])
                )
        types = self.argument_types or [None] * len(self.argument_sizes)
        parameters = list(map(parameter_of, types, self.argument_sizes))
        self._launcher = Launcher(self.name, address, device, parameters, owner)
        self._maps: dict[object, bytes] = {}

    def __repr__(self) -> str:
        return f"<cubinet.Kernel {self.name} {self.params} on device {self.device}>"

    @property
    def target(self) -> str:
        """That of the loaded artifact or, before loading, of the one that will be tried first."""
        with self._info() as info:
            return os.fsdecode(info.target)

    @property
    def archive(self) -> str:
        with self._info() as info:
            return os.fsdecode(info.archive)

    def constant(self, name: str) -> int:
        """One of the manifest's `constants`."""
        value = c_int64()
        self._call("constant", c_text(name), byref(value))
        return value.value

    def variable(self, name: str) -> Variable:
        """A `__device__` or `__constant__` variable that the kernel uses, such as "sums::total"."""
        address, size = c_void_p(), c_size_t()
        self._call("global", c_text(name), byref(address), byref(size))
        return Variable(address.value or 0, size.value)

    def tensor_map(self, tensor: Any, box: Sequence[int], *, swizzle: int = 0) -> bytes:
        """A CUtensorMap for copies of `box`, which has an extent for each of the tensor's axes."""
        if not hasattr(tensor, "data_ptr"):
            return self._encode_map(tensor, box, swizzle)
        # A map holds nothing but these, and PyTorch's allocator hands out the same addresses again.
        key = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), swizzle, tuple(box)
        if (encoded := self._maps.get(key)) is None:
            if len(self._maps) >= _MAPS_KEPT:
                self._maps.clear()
            encoded = self._maps[key] = self._encode_map(tensor, box, swizzle)
        return encoded

    def launch(
        self,
        grid: Extent,
        block: Extent | None,
        *arguments: object,
        stream: object = None,
        cluster: Extent | None = None,
        shared_memory: int = 0,
        dependent: bool = False,
    ) -> None:
        """Enqueues the kernel. A tensor is passed as its address, and must outlive the run."""
        launcher = self._launcher
        if not launcher.shortcut(grid, block, cluster, shared_memory, dependent, stream, arguments):
            launcher.launch(grid, block, cluster, shared_memory, dependent, stream, arguments)

    def _encode_map(self, tensor: Any, box: Sequence[int], swizzle: int) -> bytes:
        memory = _arguments.memory_of(
            tensor, self.device, _arguments.stream_of(None, [tensor], self.device)
        )
        rank = len(memory.shape)
        if len(box) != rank or rank > 5:
            raise ValueError(
                f"the tensor has {rank} axes and the box has {len(box)}. "
                "Both need the same number, up to 5."
            )
        if min(memory.strides, default=0) < 0 or (memory.strides and not any(memory.strides)):
            raise ValueError(
                f"a tensor map cannot have the strides {memory.strides}. Copy the tensor."
            )
        is_byte = memory.dtype.startswith(("float8_", "float4_", "bool"))
        tiling = _abi.Tiling(
            address=memory.address,
            type=b"uint8" if is_byte else memory.dtype.encode(),
            rank=rank,
            shape=memory.shape,
            strides=memory.strides,
            box=tuple(uint32("box", extent, 1) for extent in box),
            swizzle=uint32("swizzle", swizzle, 0),
        )
        encoded = create_string_buffer(128)
        self._call("tensor_map", byref(tiling), encoded)
        return _arguments.map_type_for(tensor)(encoded.raw)

    @contextmanager
    def _info(self) -> Iterator[_abi.KernelInfo]:
        """It points into the set, which stays open while it is read."""
        info = _abi.KernelInfo()
        with self._owner:
            self._call("describe", byref(info))
            yield info

    def _call(self, function: str, *arguments: object) -> None:
        with self._owner:
            call(function, c_void_p(self._address), *arguments)
