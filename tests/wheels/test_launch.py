"""What reaches the driver from `Kernel.launch`."""

import ctypes
import json
import os
import struct
import subprocess
import sys
from types import SimpleNamespace

import cubinet
import numpy as np
import pytest
from running import run

new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
CAPSULE_NAME = b"dltensor"
FLOAT32, INT32 = 0x1_20_02, 0x1_20_00  # lanes, bits and kind


class DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim", "dtype")),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("shape", "strides")),
        ("byte_offset", ctypes.c_uint64),
    )


class Exported:
    """A 2x3 tensor that offers DLPack and nothing else."""

    def __init__(self, address=0x1000, offset=0, device=(2, 0), strides=(3, 1), dtype=FLOAT32):
        shape, strides = (ctypes.c_int64 * 2)(2, 3), strides and (ctypes.c_int64 * 2)(*strides)
        self.tensor = DlTensor(address, *device, 2, dtype, shape, strides, offset)
        self.device = device

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        self.stream = stream
        return new_capsule(ctypes.addressof(self.tensor), CAPSULE_NAME, None)


class Stream:
    def __cuda_stream__(self):
        return 0, 0x7000_0000_1234


@pytest.fixture
def kernel(saxpy, stand_in):
    return cubinet.KernelSet(saxpy).find("saxpy", {"items": 4})


def test_tensors_numbers_and_the_configuration_arrive(kernel, launches):
    x, y = Exported(1 << 46, offset=16), Exported(0x2000, strides=None)
    options = {"stream": Stream(), "cluster": 2, "shared_memory": 64, "dependent": True}
    kernel.launch((4, 3), (8, 2, 2), 1.5, x, y, 1 << 40, **options)
    assert launches() == [
        {
            "grid": [4, 3, 1],
            "block": [8, 2, 2],
            "cluster": [2, 1, 1],
            "device": 0,
            "shared_memory": 64,
            "dependent": 1,
            "cooperative": 0,
            "stream": 0x7000_0000_1234,
            "arguments": struct.pack("=fQQQ", 1.5, (1 << 46) + 16, 0x2000, 1 << 40).hex(),
        }
    ]
    assert x.stream == y.stream == 0x7000_0000_1234


def test_the_default_stream_is_given_its_dlpack_name(kernel, launches):
    x = Exported()
    kernel.launch(1, 1, 0.0, x, None, 0)
    assert (launches()[0]["stream"], x.stream) == (0, 1)


def test_a_launch_without_a_tensor_takes_cupys_current_stream(kernel, launches, monkeypatch):
    streams = SimpleNamespace(get_current_stream=lambda device: SimpleNamespace(ptr=0x70 + device))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=streams, ndarray=()))
    x = Exported()
    kernel.launch(1, 1, 0.0, 0x1000, None, 0)
    kernel.launch(1, 1, 0.0, x, None, 0)
    assert [*(each["stream"] for each in launches()), x.stream] == [0x70] * 3


def test_bytes_ctypes_none_and_negative_numbers(kernel, launches):
    kernel.launch(1, 1, ctypes.c_float(2), None, b"\0abcdefg", -2)
    expected = struct.pack("=fQ8sq", 2, 0, b"\0abcdefg", -2)
    assert launches()[0]["arguments"] == expected.hex()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1.0, None, None), "takes 4 arguments, not 3"),
        ((1.0, None, None, 1 << 64), "argument 4 .* no integer of 8 bytes"),
        ((10**400, None, None, 0), "argument 1 .* too large for a float of 4 bytes"),
        ((1e300, None, None, 0), "argument 1 .* too large for a float of 4 bytes"),
        ((-3.5e38, None, None, 0), "argument 1 .* too large"),
        ((bytes(8), None, None, 0), "argument 1 .* has 8 bytes, but the kernel takes 4"),
        ((bytes(3), None, None, 0), "argument 1 .* has 3 bytes, but the kernel takes 4"),
        ((1.0, Exported(device=(1, 0)), None, 0), "argument 2 .* not on CUDA device 0"),
        ((1.0, Exported(device=(2, 1)), None, 0), "argument 2 .* not on CUDA device 0"),
        ((1.0, None, Exported(strides=(1, 2)), 0), "argument 3 .* not contiguous"),
        ((1.0, None, None, "many"), "argument 4 .* a str cannot be passed"),
    ],
)
def test_wrong_arguments_launch_nothing(kernel, launches, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kernel.launch(1, 1, *arguments)
    assert launches() == []


@pytest.mark.parametrize("grid", [0, -1, (1 << 32) + 1, (1, 0), (), (1, 1, 1, 1)])
def test_a_grid_is_never_wrapped_or_rounded_up(kernel, grid):
    with pytest.raises(ValueError, match="grid has"):
        kernel.launch(grid, 1, 1.0, None, None, 0)


@pytest.mark.parametrize("value", [3.4028235e38, float("-inf"), 1e-45])
def test_the_ends_of_a_floats_range_arrive(kernel, launches, value):
    kernel.launch(1, 1, value, None, None, 0)
    assert launches()[0]["arguments"] == struct.pack("=fQQQ", value, 0, 0, 0).hex()


@pytest.mark.parametrize(
    "stream", [1 << 64, -1, True, 1.0, "0", SimpleNamespace(cuda_stream=1 << 64)]
)
def test_a_stream_is_never_wrapped(kernel, launches, stream):
    with pytest.raises((ValueError, TypeError), match="stream is"):
        kernel.launch(1, 1, 1.0, None, None, 0, stream=stream)
    assert launches() == []


@pytest.mark.parametrize("one", [1, True, 1.0, np.float64(1), np.int8(1), ctypes.c_int(1)])
def test_any_number_is_converted_to_a_float(kernel, launches, one):
    kernel.launch(1, None, one, None, 16, np.uint8(5))
    (launch,) = launches()
    assert launch["arguments"] == struct.pack("=fQQQ", 1, 0, 16, 5).hex()
    assert launch["block"] == [256, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((5, None, None, 2.0), "argument 4 .* takes unsigned long, and a float"),
        ((5, None, None, np.float64(2)), "argument 4 .* takes unsigned long, and a float"),
        ((5, None, None, None), "argument 4 .* a NoneType"),
        ((5, None, None, Exported()), "argument 4 .* a tensor"),
        ((Exported(), None, None, 0), "argument 1 .* takes float, and a tensor"),
        ((5, 2.0, None, 0), r"argument 2 .* takes const float\*, and a float"),
        ((5, True, None, 0), "argument 2 .* a bool"),
        (
            (5, None, Exported(dtype=INT32), 0),
            r"argument 3 .* takes float\*, and the tensor holds int32",
        ),
    ],
)
def test_a_wrong_type_launches_nothing(kernel, launches, arguments, message):
    with pytest.raises(TypeError, match=message):
        kernel.launch(1, 1, *arguments)
    assert launches() == []


UNTYPED = """
template <typename T, int N> struct Box { T values[N]; };
enum Mode { fast = 1 };
template <int N> __global__ void named(float a, const float* x, Box<int, (N > 1) + 1>, long n) {}
__global__ void with_enum(Mode mode) {}
extern "C" __global__ void plain(float a, float* y, int n, double b) {}
"""


@pytest.fixture(scope="module")
def imported(tmp_path_factory, stand_in):
    """A function that finds a kernel among those imported from a cubin, or from it and its PTX."""
    folder = tmp_path_factory.mktemp("imported")
    source = folder / "k.cu"
    source.write_text(
        UNTYPED + "template __global__ void named<2>(float, const float*, Box<int, 2>, long);"
    )
    for kind in "cubin", "ptx":
        run(
            os.environ["CUBINET_NVCC"],
            f"-{kind}",
            "-arch=sm_90",
            source,
            "-o",
            folder / f"k.{kind}",
        )
        run("cubinet", "import", folder, "-o", folder / f"{kind}.cubinet")

    def find(word, *, ptx):
        archive = folder / ("ptx.cubinet" if ptx else "cubin.cubinet")
        (name,) = {each.kernel for each in cubinet.inspect(archive) if word in each.kernel}
        return cubinet.KernelSet(archive).find(name)

    return find


def test_imported_code_has_the_types_of_its_mangled_name(imported, launches):
    kernel = imported("named", ptx=False)
    kernel.launch(1, 1, 3, Exported(), bytes(8), 5)
    assert launches()[0]["arguments"] == struct.pack("=fQQq", 3, 0x1000, 0, 5).hex()
    with pytest.raises(TypeError, match="argument 4 .* takes long, and a float"):
        kernel.launch(1, 1, 3, None, bytes(8), 5.0)
    with pytest.raises(TypeError, match="argument 2 .* holds int32"):
        kernel.launch(1, 1, 3, Exported(dtype=INT32), bytes(8), 5)


def test_imported_code_has_the_kinds_of_number_that_its_ptx_declares(imported, launches):
    kernel = imported("plain", ptx=True)
    assert kernel.target == "sm_90"
    kernel.launch(1, 1, 3, Exported(), 4, 5)
    imported("with_enum", ptx=True).launch(1, 1, 1)
    assert [each["arguments"] for each in launches()] == [
        struct.pack("=fQid", 3, 0x1000, 4, 5).hex(),
        struct.pack("=i", 1).hex(),
    ]
    for y, n in (None, 4.0), (2.0, 4):
        with pytest.raises(TypeError, match="takes an integer.* and a float"):
            kernel.launch(1, 1, 3, y, n, 5)


def test_where_nothing_tells_a_type_a_number_must_bring_its_own(imported, launches):
    kernel = imported("plain", ptx=False)
    kernel.launch(1, 1, np.float32(3), Exported(), ctypes.c_int(4), np.float64(5))
    kernel.launch(1, 1, 0, None, 0, 0)
    assert [each["arguments"] for each in launches()] == [
        struct.pack("=fQid", 3, 0x1000, 4, 5).hex(),
        bytes(24).hex(),
    ]
    for number in 3, 3.0, True:
        with pytest.raises(TypeError, match="argument 1 .* not its type.*ctypes.c_float"):
            kernel.launch(1, 1, number, None, 0, 0)
    with pytest.raises(ValueError, match="has 8 bytes, but the kernel takes 4"):
        kernel.launch(1, 1, np.float64(3), None, 0, 0)
    assert launches() == []


@pytest.fixture(scope="module")
def varied(any_kernel, stand_in):
    return cubinet.KernelSet(any_kernel)


def test_narrow_floats_enums_and_structs(varied, launches):
    mix, pair = varied.find("mix"), (ctypes.c_int * 2)(3, 4)
    mix.launch(1, 1, None, 1, 1.01171875, 256, -1, pair, -2)
    assert (
        launches()[0]["arguments"] == struct.pack("=QeH?hiii", 0, 1, 0x3F82, 1, -1, 3, 4, -2).hex()
    )
    for arguments, kind, message in [
        ((1e5, 0, 0, 0, pair, 0), ValueError, "too large for a float of 2 bytes"),
        ((0, 3.4e38, 0, 0, pair, 0), ValueError, "too large for a float of 2 bytes"),
        ((0, 0, 0, 0, pair, 1 << 31), ValueError, "too large for the kernel's int"),
        ((0, 0, 0, 0, 7, 0), TypeError, "takes Pair"),
    ]:
        with pytest.raises(kind, match=message):
            mix.launch(1, 1, None, *arguments)


def test_every_half_and_the_midpoints_between_them_round_as_ieee_754_says(varied, launches):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    values = [*halves[::7], *-(halves[1:] + halves[:-1])[::5] / 2, 65519.9, 1e-30, -0.0, np.inf]
    mix = varied.find("mix")
    for value in values:
        mix.launch(1, 1, None, value, 0, 0, 0, bytes(8), 0)
    got = [launch["arguments"][16:20] for launch in launches()]
    assert got == [struct.pack("=e", value).hex() for value in values]


def test_the_kernels_of_a_module_share_its_variables_and_no_others_do(varied):
    def total(name, **params):
        return varied.find(name, params).variable("sums::total")

    assert total("add", k=1) == total("get", k=1) != total("get", k=2)
    assert total("own", unused=1) != total("own", unused=2)
    add = varied.find("add", {"k": 1})
    assert [add.variable(name).size for name in ("_ZN4sums5totalE", "calls", "step")] == [4, 4, 8]
    with pytest.raises(ValueError, match="no global 'total'"):
        add.variable("total")


def test_triton_gets_its_hidden_arguments_and_its_hints_are_checked(varied, launches):
    sums = varied.find("row_sums")
    sums.launch(5, None, 4, 32, 48, 2)
    (launch,) = launches()
    assert launch["arguments"] == struct.pack("=QQifQQ", 4, 32, 48, 2, 0, 0).hex()
    assert (launch["block"], launch["shared_memory"]) == ([256, 1, 1], 32)
    for rows, width, place in (8, 48, 2), (32, 50, 3):
        with pytest.raises(ValueError, match=f"argument {place} that is a multiple of 16"):
            sums.launch(5, None, 4, rows, width, 2)


def test_a_tensor_map_has_the_innermost_axis_first(kernel):
    words = struct.unpack("16Q", kernel.tensor_map(Exported(strides=(8, 1)), (1, 4), swizzle=64))
    # The stand-in keeps the address, the options, and each axis's extent, box and stride.
    assert (words[0], words[1] & 0xFFF) == (0x1000, 7 | 2 << 8)
    assert words[2:6] == (3 << 16 | 4 << 4 | 1, 0, 2 << 16 | 1 << 4 | 1, 32)


@pytest.mark.parametrize(
    ("tensor", "box", "swizzle", "message"),
    [
        ({"strides": (3, 1)}, (1, 4), 0, "multiples of 16 bytes .* axis 0 has 12"),
        ({"strides": (8, 2)}, (1, 4), 0, "contiguous last axis"),
        ({"address": 8}, (1, 4), 0, "address that is a multiple of 16"),
        ({}, (4,), 0, "2 axes and the box has 1"),
        ({}, (257, 4), 0, "axis 0 has 257"),
        ({}, (1, 3), 0, "box rows of a multiple of 16"),
        ({}, (1, 16), 32, "within the swizzle"),
        ({}, (1, 4), 48, "swizzle of 0, 32"),
    ],
)
def test_a_wrong_tensor_map_names_the_rule(kernel, tensor, box, swizzle, message):
    with pytest.raises(ValueError, match=message):
        kernel.tensor_map(Exported(**{"strides": (8, 1)} | tensor), box, swizzle=swizzle)


def test_a_call_is_checked_as_well_after_a_right_one_of_the_same_form(kernel, launches):
    kernel.launch((2, 3), 4, 1.0, None, bytes(8), 5)
    for grid, block, a, y, count in [
        ((2, 0), 4, 1.0, bytes(8), 5),
        ((2, 1.5), 4, 1.0, bytes(8), 5),
        ((2, 3), 0, 1.0, bytes(8), 5),
        ((2, 3), 4, 1e300, bytes(8), 5),
        ((2, 3), 4, 1.0, bytes(7), 5),
        ((2, 3), 4, 1.0, bytes(8), 5.0),
    ]:
        with pytest.raises((TypeError, ValueError)):
            kernel.launch(grid, block, a, None, y, count)
    kernel.launch((2, 3, 7), None, 2, 16, None, -1)
    assert [(each["grid"], each["block"], each["arguments"]) for each in launches()] == [
        ([2, 3, 1], [4, 1, 1], struct.pack("=fQQq", 1, 0, 0, 5).hex()),
        ([2, 3, 7], [256, 1, 1], struct.pack("=fQQq", 2, 16, 0, -1).hex()),
    ]


TRITON = """import triton, triton.language as tl

@triton.jit(do_not_specialize=["seed"])
def mix(p, seed):
    tl.store(p, seed.to(tl.float32))

if __name__ == "__main__":
    source = triton.compiler.ASTSource(mix, {"p": "*fp32", "seed": "u64"})
    triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32))
"""


def test_an_integer_imported_from_tritons_cache_may_have_either_sign(launches, tmp_path):
    (tmp_path / "k.py").write_text(TRITON)
    env = os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "jit")}
    subprocess.run([sys.executable, tmp_path / "k.py"], env=env, check=True)
    run("cubinet", "import", tmp_path / "jit", "-o", tmp_path / "k.cubinet")
    mix = cubinet.KernelSet(tmp_path / "k.cubinet").find("mix")
    for seed in 2**63 + 5, -1:
        mix.launch(1, None, 4096, seed)
        assert launches()[0]["arguments"][16:32] == struct.pack("=Q", seed % 2**64).hex()
    with pytest.raises(ValueError, match="no integer of 8 bytes"):
        mix.launch(1, None, 4096, 2**64)


@pytest.mark.parametrize(
    ("option", "kind"), [("launch_pdl", "dependent"), ("launch_cooperative_grid", "cooperative")]
)
def test_a_launch_follows_what_the_triton_kernel_declares(launches, tmp_path, option, kind):
    (tmp_path / "k.py").write_text(TRITON)
    entry = {"name": "mix", "compiler": "triton", "source": "k.py", "entry": "mix"}
    entry |= {"signature": {"p": "*fp32", "seed": "i32:16"}, "options": {option: "{on}"}}
    manifest = {"name": "set", "kernels": [entry | {"matrix": {"on": [False, True]}}]}
    (tmp_path / "m.json").write_text(json.dumps(manifest))
    options = "--targets=sm_90a", "--python", sys.executable, "--cache-dir", tmp_path / "cache"
    run("cubinet", "build", tmp_path / "m.json", "-o", tmp_path / "k.cubinet", *options)
    for kernel in cubinet.KernelSet(tmp_path / "k.cubinet").variants("mix"):
        kernel.launch(1, None, 4096, 3)
    assert [launch[kind] for launch in launches()] == [False, True]
