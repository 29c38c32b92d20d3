"""Each format's device code on the CPU, with the arguments that PyTorch's operators launch it with.

test_bindings.py runs these in their process.
"""

import ctypes
import hashlib

import cubinet.torch as ops
import pytest
import torch
from cubinet._check.suite import abi
from cubinet._check.suite.experts import Format, Matrices
from samples import FP8, FP32, INT32, labelled, meta
from stand_in_process import FOLDER, take_launches

FP16 = torch.float16
DEVICE_CODE = ctypes.CDLL(str(FOLDER / "libemulated_formats.so"))
GATINGS = "stacked", "interleaved", "none"
MODELOPT, COMPRESSED = abi.NVFP4_MODELOPT, abi.NVFP4_COMPRESSED_TENSORS
# By their names in the manifest.
PACKED = {
    "mxfp4_bf16": Format(abi.MXFP4),
    "mxfp4_fp8": Format(abi.MXFP4, FP8),
    "int4_bf16": Format(abi.INT4, group_size=32),
    "int4_zeros_bf16": Format(abi.INT4, group_size=32, zero_points=True),
    "int4_fp16": Format(abi.INT4, FP16, group_size=128, zero_points=True),
    "int4_fp8": Format(abi.INT4, FP8, group_size=128),
    "nvfp4_bf16": Format(abi.NVFP4, checkpoint=MODELOPT),
    "nvfp4_fp16": Format(abi.NVFP4, FP16, checkpoint=COMPRESSED),
    "nvfp4_fp8": Format(abi.NVFP4, FP8, checkpoint=COMPRESSED),
    "mxfp8_bf16": Format(abi.MXFP8),
    "mxfp8_fp8": Format(abi.MXFP8, FP8),
}
ROUNDED = "mxfp8_fp8", "nvfp4_fp8"
UNPACKED = [
    ("bf16", Format(abi.BF16)),
    ("fp8", Format(abi.FP8, FP8)),
    ("fp8", Format(abi.FP8, FP8, abi.PER_ROW)),
    ("fp8", Format(abi.FP8, FP8, abi.PER_TENSOR)),
    ("fp8", Format(abi.FP8, FP8, abi.PER_PROJECTION)),
    ("fp8_block64", Format(abi.FP8, FP8, block_size=64)),
    ("fp8_block32", Format(abi.FP8, FP8, block_size=32, scale_type=abi.UE8M0)),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def on_gpu(tensor):
    if tensor is None:
        return None
    copy = labelled(tensor := tensor.contiguous())
    copy.memory[: tensor.nbytes] = tensor.flatten().view(torch.uint8)
    return copy


def address(tensor):
    return ctypes.c_void_p(tensor.data_ptr())


def pack(name, matrices, blank=255):
    """The packed experts, and the kernel's arguments."""
    form, options = matrices.format, {"gating": GATINGS[matrices.gating]}
    arrays = [on_gpu(matrices.values), on_gpu(matrices.scale)]
    if form.type == abi.INT4:
        arrays.append(on_gpu(matrices.zero_points))
    elif form.type == abi.NVFP4:
        arrays.append(on_gpu(matrices.global_scales))
        options["checkpoint"] = "modelopt" if form.checkpoint == MODELOPT else "compressed-tensors"
    packed = getattr(ops, f"pack_{name.partition('_')[0]}")(*arrays, rows=form.rows, **options)
    arguments = bytes.fromhex(take_launches()[-1]["arguments"])
    packed.data.fill_(blank)
    DEVICE_CODE.pack_on_cpu(name.encode(), arguments)
    return packed, arguments


def assert_products(name, gate_up, down):
    """Of both matrices with eight tokens, against the size of their rows."""
    form, (experts, _, hidden) = gate_up.format, gate_up.shape
    # INT4 is rounded to 16 bits as it is widened. Two others lose their smallest values' last bits.
    tolerance = 0.012 if form.type == abi.INT4 else 1e-4 if name in ROUNDED else 1e-5
    if name in PACKED:
        packed = [pack(name, each)[0] for each in (gate_up, down)]
        arrays = [ops.PackedExperts(on_gpu(each.data), each._packing) for each in packed]
    else:
        scales = [each.scale for each in (gate_up, down)]
        arrays = [on_gpu(each) for each in (gate_up.values, down.values, *scales)]
    choices = meta(1, hidden, dtype=form.wide), meta(1, 1, dtype=INT32), meta(1, 1, dtype=FP32)
    ops.moe(*map(labelled, choices), *arrays, gating=GATINGS[gate_up.gating])
    kernel = b"fp8" if name == "mxfp8_fp8" else name.encode()
    (launch,) = take_launches()
    arguments = bytes.fromhex(launch["arguments"])
    for matrices in gate_up, down:
        _, n, k = matrices.shape
        x, out = torch.randn(8, k).to(form.wide), torch.zeros(experts, n, 8)
        DEVICE_CODE.stream_on_cpu(
            kernel, arguments, matrices is down, experts, address(x), address(out)
        )
        exact = matrices.exact @ x.double().T
        assert torch.equal(out.isnan(), exact.isnan())
        bound = tolerance * matrices.exact.norm(dim=2, keepdim=True)
        assert not ((out - exact).abs() > bound).any()


def layer(form, gating, hidden, intermediate):
    n = intermediate * (1 if gating == abi.UNGATED else 2)
    gate_up = Matrices(form, 2, n, hidden, gating, "cpu")
    return gate_up, Matrices(form, 2, hidden, intermediate, abi.UNGATED, "cpu")


@pytest.mark.parametrize("gating", [abi.STACKED, abi.INTERLEAVED, abi.UNGATED])
@pytest.mark.parametrize(("name", "form"), [*PACKED.items(), *UNPACKED])
def test_streamed_products_are_those_of_fp64(name, form, gating):
    sizes = (256, 128) if form.group_size == 128 else (160, 96)
    assert_products(name, *layer(form, gating, *sizes))


def converted(name, matrices):
    experts, n, k = matrices.shape
    packed, arguments = pack(name, matrices)
    out = torch.zeros(experts, n, k + -k % 128)
    DEVICE_CODE.convert_on_cpu(name.encode(), arguments, address(out))
    del packed
    assert out.isfinite().all()  # past the last column too
    return out[..., :k].double()


@pytest.mark.parametrize(
    ("name", "form", "k"),
    [
        ("mxfp4_fp8", PACKED["mxfp4_fp8"], 416),
        ("int4_fp8", PACKED["int4_fp8"], 640),
        ("int4_fp8", Format(abi.INT4, FP8, group_size=256), 512),
        ("int4_fp8", Format(abi.INT4, FP8, group_size=-1), 160),
    ],
)
def test_fp8_operands_are_exact(name, form, k):
    matrices = Matrices(form, 2, 64, k, abi.STACKED, "cpu")
    torch.testing.assert_close(converted(name, matrices), matrices.exact, rtol=1e-6, atol=0)


def every_nvfp4_scale(form, with_nan=False):
    """Each row has one of E4M3's codes as its first scale, and each of E2M1's in that group."""
    matrices = Matrices(form, 2, 256, 32, abi.UNGATED, "cpu")
    codes = torch.arange(32).remainder(16).repeat(2, 256, 1)
    codes[..., 16:] = 0
    scales = torch.arange(256, dtype=torch.uint8)[:, None].repeat(2, 1, 2)
    scales[..., 1] = 0x7E
    if not with_nan:
        scales[scales % 128 == 127] = 0
    matrices.set_nvfp4(codes, scales.view(FP8), matrices.global_scales)
    return matrices


@pytest.mark.parametrize("name", ["nvfp4_bf16", "nvfp4_fp16", "nvfp4_fp8"])
def test_nvfp4_widens_every_code_and_scale(name):
    gate_up = every_nvfp4_scale(PACKED[name], with_nan=True)
    assert_products(name, gate_up, Matrices(PACKED[name], 2, 32, 256, abi.UNGATED, "cpu"))


def test_nvfp4_for_fp8_rows_is_rounded_as_pytorch_rounds():
    matrices = every_nvfp4_scale(PACKED["nvfp4_fp8"])
    factors = matrices.global_scales.double()[:, None, None]
    mantissas, exponents = torch.frexp(matrices.exact * factors * (1 + 1e-9))
    expected = torch.ldexp(mantissas.float().bfloat16().to(FP8).double(), exponents) / factors
    torch.testing.assert_close(converted("nvfp4_fp8", matrices), expected, rtol=1e-6, atol=0)


def test_nvfp4_for_fp8_rows_keeps_groups_that_are_far_below_their_rows_largest():
    matrices = Matrices(PACKED["nvfp4_fp8"], 2, 64, 2016, abi.STACKED, "cpu")
    scales = torch.arange(126, dtype=torch.uint8).repeat(2, 64, 1).view(FP8)
    matrices.set_nvfp4(torch.randint(16, matrices.shape), scales, matrices.global_scales)
    error = (converted("nvfp4_fp8", matrices) - matrices.exact).abs()
    largest = matrices.exact.abs().amax(2, keepdim=True)
    assert (error <= (matrices.exact.abs() * 0.048).maximum(largest / 4096)).all()


@pytest.mark.parametrize("name", ["mxfp8_bf16", "mxfp8_fp8"])
def test_mxfp8_widens_every_code(name):
    gate_up, down = layer(PACKED[name], abi.UNGATED, 32, 256)
    gate_up.values = torch.arange(256, dtype=torch.uint8)[:, None].repeat(2, 1, 32).view(FP8)
    gate_up.exact = gate_up.values.double() * (gate_up.scale.double() - 127).exp2()
    assert_products(name, gate_up, down)


# Programs may save packed experts, so these must never change.
DIGESTS = {
    "mxfp4_bf16": "9966361fb38e061e",
    "mxfp4_fp8": "a47f769c9a5e53fb",
    "int4_bf16": "7cc1125157bbb47e",
    "int4_zeros_bf16": "71eeab2a00b48ddf",
    "int4_fp16": "17f9bb48dab1acdd",
    "int4_fp8": "722c66c548b1b53c",
    "nvfp4_bf16": "3fed358c984cec90",
    "nvfp4_fp16": "8990ab13092522f5",
    "nvfp4_fp8": "dd244130a6310c8a",
    "mxfp8_bf16": "23097534f5532f91",
    "mxfp8_fp8": "4f44e1bbadb2053b",
}


def digest_of(name):
    def noise(like, salt):
        drawn = bytearray(hashlib.shake_128(salt).digest(like.nbytes))
        return torch.frombuffer(drawn, dtype=torch.uint8)

    form = PACKED[name]
    matrices = Matrices(form, 2, 64, 256 if form.group_size == 128 else 160, abi.STACKED, "cpu")
    for field in "values", "zero_points", "scale", "global_scales":
        if (array := getattr(matrices, field)) is not None:
            drawn = noise(array, field.encode())
            if "scale" in field:
                drawn = drawn % 8 + 60
            elif form.type == abi.MXFP8:
                drawn &= 0xFE
            setattr(matrices, field, drawn.view(array.dtype).view(array.shape))
    return hashlib.sha256(bytes(pack(name, matrices, 0)[0].data.flatten().tolist())).hexdigest()[
        :16
    ]


def test_packed_bytes_are_those_of_every_release():
    assert {name: digest_of(name) for name in PACKED} == DIGESTS
