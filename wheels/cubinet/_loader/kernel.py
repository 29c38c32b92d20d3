"""One variant on one device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cubinet import _native
from cubinet._loader import arguments as conversions
from cubinet._loader.arguments import Extent
from cubinet._loader.handles import Handle
from cubinet._loader.parameters import parameters_of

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


class Kernel(Handle):
    """Comes from `KernelSet.find` or `.variants`, and is valid until that set is closed."""

    def __init__(self, kernel: "_native.Kernel", device: int) -> None:
        self._kernel = kernel
        self.device = device
        info = _native.describe_kernel(kernel)
        self.name: str = info["name"]
        self.implementation: str = info["implementation"]
        self.params: dict[str, str] = dict(info["params"])
        self.argument_sizes: tuple[int, ...] = info["argument_sizes"]
        self.argument_types: tuple[str, ...] | None = info["argument_types"]
        parameters = parameters_of(
            info["symbol"], self.argument_sizes, self.argument_types, info["argument_flags"]
        )
        self._launcher = _native.new_launcher(kernel, self.name, device, parameters, conversions)
        self._maps: dict[object, bytes] = {}

    def __repr__(self) -> str:
        return f"<cubinet.Kernel {self.name} {self.params} on device {self.device}>"

    @property
    def target(self) -> str:
        """That of the loaded artifact or, before loading, of the one that will be tried first."""
        return str(_native.describe_kernel(self._kernel)["target"])

    @property
    def archive(self) -> str:
        return str(_native.describe_kernel(self._kernel)["archive"])

    def constant(self, name: str) -> int:
        """One of the manifest's `constants`."""
        return _native.read_constant(self._kernel, name)

    def variable(self, name: str) -> Variable:
        """A `__device__` or `__constant__` variable that the kernel uses, such as "sums::total"."""
        return Variable(**_native.find_variable(self._kernel, name))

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
        _native.launch(
            self._launcher, grid, block, arguments, stream, cluster, shared_memory, dependent
        )

    def _encode_map(self, tensor: Any, box: Sequence[int], swizzle: int) -> bytes:
        # PyTorch's stream is not needed, since its tensors are read without DLPack.
        kind = conversions.map_type_for(tensor)
        stream = 0
        if kind is not conversions.TorchMap:
            stream = conversions.stream_of(None, [tensor], self.device)
        memory = conversions.memory_of(tensor, self.device, stream)
        if min(memory.strides, default=0) < 0 or (memory.strides and not any(memory.strides)):
            raise ValueError(
                f"a tensor map cannot have the strides {memory.strides}. Copy the tensor."
            )
        is_byte = memory.dtype.startswith(("float8_", "float4_", "bool"))
        element = "uint8" if is_byte else memory.dtype
        return kind(_native.encode_tensor_map(self._kernel, memory, element, box, swizzle))
