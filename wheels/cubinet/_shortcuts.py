"""Writes a function that launches one form of call: the same types, and extents of one length.

Interpreting a call's arguments one by one takes longer than the driver needs to launch. The
function has each check inline instead. It only takes calls that are plainly right: for any other it
returns False, and the general path decides what the call means and words the error.
"""

import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cubinet._arguments import CupyMap, TorchMap, stream_of
from cubinet._parameters import Kind, Parameter

CONFIG = "=Q9IIi4xQ"  # cubinet_launch_config
CONFIG_SIZE = struct.calcsize(CONFIG)

Shortcut = Callable[..., bool]

_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}
_FLOAT_CODES = {"float32": "f", "float64": "d"}

# Nothing from an archive or a caller goes into this text: only positions, sizes and fixed names.
_SOURCE = """
def shortcut(grid, block, cluster, shared_memory, dependent, stream, arguments):
    if not ({forms} and len(arguments) == {count}):
        return False
    [{names}] = arguments
    if not ({checks}):
        return False
    handle = {stream}
    try:
        taken = buffers.pop()
    except IndexError:
        taken = new_buffer()
    try:
        pack(taken[0], 0, {size}, {extents}, shared_memory, not not dependent, handle, {values})
    except (struct_error, OverflowError, TypeError):
        return False
    if status := call(native, taken[1]):
        raise failure(status)
    buffers.append(taken)
    return True
"""


def _is_tensor(given: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and given in (torch.Tensor, torch.nn.Parameter)


def _torch_dtypes(parameter: Parameter) -> set[object]:
    torch = sys.modules["torch"]
    dtypes = [each for each in vars(torch).values() if type(each) is torch.dtype]
    return {each for each in dtypes if parameter.takes_dtype(str(each).removeprefix("torch."))}


def _code_for(parameter: Parameter, given: type) -> str | None:
    """The format in which struct packs such a value just as `encode` would, or else raises."""
    kind = parameter.kind
    if given in (bytes, TorchMap, CupyMap):
        return f"{parameter.size}s"
    if kind is Kind.POINTER:
        return "Q" if given in (int, type(None)) or _is_tensor(given) else None
    if kind is Kind.FLOAT and given in (int, float):
        return _FLOAT_CODES.get(parameter.dtypes)
    if kind is Kind.BOOL and given is bool:
        return "?"
    if kind in (Kind.SIGNED, Kind.UNSIGNED) and given in (int, bool):
        code = _INTEGER_CODES.get(parameter.size)
        return code and (code if kind is Kind.SIGNED else code.upper())
    return None


def form_of(extent: object) -> int | None:
    """-1 for None, 0 for an int, the length of a tuple, and None for anything else."""
    if type(extent) is tuple:
        return len(extent) if 1 <= len(extent) <= 3 else None
    return -1 if extent is None else 0 if type(extent) is int else None


def _extent(name: str, form: int) -> tuple[str, str]:
    """Its check, and its three fields. struct refuses fractions and numbers out of range."""
    if form < 0:
        return f"{name} is None", "0, 0, 0"
    if form == 0:
        return f"type({name}) is int and {name}", f"{name}, 1, 1"
    sizes = [f"{name}[{axis}]" for axis in range(form)] + ["1"] * (3 - form)
    return f"type({name}) is tuple and len({name}) == {form} and 0 not in {name}", ", ".join(sizes)


def write_shortcut(
    parameters: Sequence[Parameter],
    types: Sequence[type],
    forms: Sequence[int],
    scope: dict[str, Any],
) -> Shortcut | None:
    """`forms` are those of grid, block and cluster. `scope` has the launcher's own names."""
    codes = list(map(_code_for, parameters, types))
    if not all(codes):
        return None
    scope = scope | {
        "pack": struct.Struct(CONFIG + "".join(filter(None, codes))).pack_into,
        "struct_error": struct.error,
        "stream_of": stream_of,
    }
    checks, values = ["True"], []
    for i, (parameter, given) in enumerate(zip(parameters, types, strict=True)):
        scope[f"type{i}"] = given
        checks.append(f"type(a{i}) is type{i}")
        values.append("0" if given is type(None) else f"a{i}")
        if issubclass(given, bytes):
            checks.append(f"len(a{i}) == {parameter.size:d}")
        elif _is_tensor(given):
            scope[f"dtypes{i}"] = _torch_dtypes(parameter)
            checks += (
                f"a{i}.dtype in dtypes{i}",
                f"a{i}.get_device() == device",
                f"a{i}.is_contiguous()",
            )
            values[-1] += ".data_ptr()"

    stream = "stream_of(stream, arguments, device)"
    if CupyMap not in types and (TorchMap in types or any(map(_is_tensor, types))):
        scope["current"] = getattr(sys.modules["torch"]._C, "_cuda_getCurrentRawStream", None)
        if scope["current"]:
            stream = f"current(device) if stream is None else {stream}"
    extents = list(map(_extent, ("grid", "block", "cluster"), forms))
    source = _SOURCE.format(
        forms=" and ".join(check for check, _ in extents),
        count=len(types),
        names=", ".join(f"a{i}" for i in range(len(types))),
        checks=" and ".join(checks),
        stream=stream,
        size=CONFIG_SIZE,
        extents=", ".join(fields for _, fields in extents),
        values=", ".join(values),
    )
    exec(source, scope)
    shortcut: Shortcut = scope["shortcut"]
    return shortcut
