"""What reaches the driver from PyTorch's tensors. test_bindings.py runs these in their process."""

import gc
import os
import struct
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cubinet
import cubinet.torch as ops
import pytest
import torch
from cubinet import deep_gemm
from samples import FP8, FP32, INT32, RESULTS, converted, labelled, meta, operands
from stand_in_process import STREAM, take_launches


def on_gpu(*shape, dtype=torch.bfloat16):
    return labelled(meta(*shape, dtype=dtype))


def assert_reached(*tensors):
    """Each tensor's address is among the arguments of the launches since the last look."""
    launches = take_launches()
    assert {launch["stream"] for launch in launches} == {STREAM}
    given = b"".join(bytes.fromhex(launch["arguments"]) for launch in launches)
    for place, tensor in enumerate(tensors):
        assert struct.pack("P", tensor.data_ptr()) in given, f"tensor {place}"
    return launches


@pytest.fixture(autouse=True)
def no_earlier_launches():
    take_launches()


@pytest.mark.parametrize("namespace", [ops, torch.ops.cubinet], ids=["functions", "torch.ops"])
@pytest.mark.parametrize("name", RESULTS)
def test_an_operator_launches_with_its_tensors_and_agrees_with_its_fake(namespace, name):
    arguments = converted(labelled, operands(name))
    results, fakes = getattr(namespace, name)(*arguments), getattr(ops, name)(*operands(name))
    if not isinstance(results, tuple):
        results, fakes = [results], [fakes]
    assert_reached(*(each for each in arguments if isinstance(each, torch.Tensor)), *results)
    for result, fake in zip(results, fakes, strict=True):
        assert (result.shape, result.stride()) == (fake.shape, fake.stride())
        assert result.dtype == fake.dtype


@pytest.mark.parametrize("name", [name for name in RESULTS if "gemm" in name or name == "moe"])
def test_out_is_written_and_counts_as_a_write(name):
    arguments, out = converted(labelled, operands(name)), on_gpu(*RESULTS[name][0][0])
    assert getattr(ops, name)(*arguments, out=out) is out
    assert_reached(out)
    assert (out._version, arguments[0]._version) == (1, 0)
    with torch.inference_mode():  # whose tensors have no version
        getattr(ops, name)(*arguments, out=on_gpu(*out.shape))


def test_a_wrong_alignment_is_named_by_whichever_layer_sees_it():
    arguments, out = converted(labelled, operands("grouped_gemm")), on_gpu(24, 32)
    ops.grouped_gemm(*arguments, out=out, alignment=8)
    for alignment, message in (3, "group_alignment is 3"), (0, "^alignment is 0"):
        with pytest.raises(ValueError, match=message):
            ops.grouped_gemm(*arguments, out=out, alignment=alignment)


def test_a_rows_stride_reaches_the_tensor_map():
    a, b = labelled(meta(24, 200)[:, :64]), on_gpu(32, 64)
    ops.gemm(a, b)
    arguments = bytes.fromhex(take_launches()[0]["arguments"])
    # The stand-in's map has the address, the options, and each axis's extent and stride.
    words = struct.unpack_from("6Q", arguments, arguments.index(struct.pack("P", a.data_ptr())))
    assert words[5] == 400


@pytest.mark.parametrize("format", ["mxfp4", "int4"])
def test_packed_experts_go_from_packing_to_the_layer(format):
    def pack(n, k, gating):
        if format == "mxfp4":
            given = (
                on_gpu(4, n, k // 2, dtype=torch.uint8),
                on_gpu(4, n, k // 32, dtype=torch.uint8),
            )
        else:
            given = on_gpu(4, n, k // 8, dtype=INT32), on_gpu(4, n, k // 32)
        packed = getattr(ops, f"pack_{format}")(*given, gating=gating)
        assert_reached(*given, packed.data)
        return ops.PackedExperts(labelled(packed.data), packed._packing)

    gate_up, down = pack(256, 256, "stacked"), pack(256, 128, "none")
    choices = on_gpu(24, 256), on_gpu(24, 2, dtype=INT32), on_gpu(24, 2, dtype=FP32)
    assert_reached(ops.moe(*choices, gate_up, down), gate_up.data, down.data)
    with pytest.raises(ValueError, match="gate_up was packed as 256 x 256 with gating='stacked'"):
        ops.moe(*choices, gate_up, down, gating="interleaved")
    with pytest.raises(ValueError, match="packing is not that of two PackedExperts"):
        torch.ops.cubinet.moe(*choices, gate_up.data, down.data, packing=[1, 2])


@pytest.mark.parametrize(
    "shapes",
    [
        [(4,)] * 2,
        [(4, 2), (4,)],
        [(4, 256, 1), (4, 384, 1)],
        [(4, 2, 3), (4, 3, 1)],
        [(4, 4, 6), (4, 6, 2)],
    ],
)
def test_a_layers_optional_tensors(shapes):
    choices = on_gpu(24, 384), on_gpu(24, 2, dtype=INT32), on_gpu(24, 2, dtype=FP32)
    matrices = on_gpu(4, 256, 384, dtype=FP8), on_gpu(4, 384, 128, dtype=FP8)
    scales = [on_gpu(*shape, dtype=FP32) for shape in shapes]
    others = on_gpu(4, 256), on_gpu(4, 384), on_gpu(8, dtype=INT32)
    assert_reached(ops.moe(*choices, *matrices, *scales, *others), *scales, *others)


@pytest.mark.parametrize("shape", [(), (1,), (24,), (24, 1), (24, 3)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, FP8])
def test_tokens_may_arrive_in_fp8(shape, dtype):
    arrays = [meta(24, 384, dtype=FP8), meta(24, 2, dtype=INT32), meta(24, 2, dtype=FP32)]
    arrays += meta(4, 256, 384, dtype=dtype), meta(4, 384, 128, dtype=dtype)
    if dtype == FP8:
        arrays += meta(4, 2, 3, dtype=FP32), meta(4, 3, 1, dtype=FP32)
    given, scale = converted(labelled, arrays), on_gpu(*shape, dtype=FP32)
    result = ops.moe(*given, x_scale=scale)
    assert_reached(given[0], scale, result)
    fake = ops.moe(*arrays, x_scale=meta(*shape, dtype=FP32))
    assert result.dtype == fake.dtype == (torch.bfloat16 if dtype == FP8 else dtype)
    with pytest.raises(ValueError, match="so it needs x_scale"):
        ops.moe(*given)
    with pytest.raises(ValueError, match=r"x_scale is .* \[24, 2\] .*must be .* \[24, 3\]"):
        ops.moe(*given, x_scale=on_gpu(24, 2, dtype=FP32))


@pytest.mark.parametrize(
    ("m", "n", "k", "warps"),
    [
        *[(1, 5120, 2048, 8), (8, 2048, 4096, 32), (16, 2048, 4096, 16), (1, 24576, 1536, 4)],
        *[(17, 2048, 4096, None), (16, 7168, 2048, None), (1, 128, 16384, None), (1, 8, 128, None)],
    ],
)
def test_a_linear_layer_is_one_launch_for_a_few_tokens(m, n, k, warps):
    b, scale = on_gpu(n, k, dtype=FP8), on_gpu(-(-n // 128), k // 128, dtype=FP32)
    bias = on_gpu(n)
    launches = assert_reached(ops.linear_fp8(on_gpu(m, k), b, scale, bias), b, scale, bias)
    assert len(launches) == (1 if warps else 2)
    assert not warps or launches[0]["block"][0] == 32 * warps


@pytest.mark.parametrize(
    ("device", "tokens", "experts", "count"),
    [(0, 1, 128, 1), (0, 224, 8, 1), (0, 225, 128, 2), (0, 1, 136, 2), (1, 1, 128, 2)],
)
def test_a_small_router_is_one_launch_on_hopper(device, tokens, experts, count):
    arrays = meta(tokens, 2048), meta(experts, 2048), meta(tokens, dtype=torch.bool)
    x, gate, padding = (labelled(each, f"cuda:{device}") for each in arrays)
    ops.moe_gate(x, gate, 8, padding=padding)
    launches = take_launches()
    assert len(launches) == count
    assert struct.pack("P", padding.data_ptr()).hex() in launches[-1]["arguments"]


def test_the_settings_of_the_process_reach_each_launch():
    def launch():
        ops.gemm(on_gpu(2048, 64), on_gpu(2048, 64))
        (only,) = take_launches()
        return only["grid"][0] <= 8, only["dependent"]

    assert launch() == (False, 1)
    ops.set_max_sms(8)
    deep_gemm.set_pdl(False)
    assert (launch(), deep_gemm.get_pdl()) == ((True, 0), False)
    ops.set_max_sms(0)
    deep_gemm.set_pdl(True)


def test_another_device_has_its_own_stream():
    ops.gemm(labelled(meta(24, 64), "cuda:1"), labelled(meta(32, 64), "cuda:1"))
    assert [(each["device"], each["stream"]) for each in take_launches()] == [(1, STREAM + 1)]


def test_errors_keep_their_types():
    with pytest.raises(ValueError, match="multiple of 8"):
        torch.ops.cubinet.gemm(on_gpu(24, 64), on_gpu(31, 64))
    with pytest.raises(cubinet.Error, match="^(?!cubinet: ).*device 5"):
        ops.gemm(labelled(meta(24, 64), "cuda:5"), labelled(meta(32, 64), "cuda:5"))
    with pytest.raises(torch.OutOfMemoryError, match=r"torch.int32 \[24, 72057594037927936\]"):
        ops.moe_route(on_gpu(24, 16), 1 << 56)


def test_no_call_keeps_a_tensor_alive():
    arguments = converted(labelled, operands("gemm"))
    result = ops.gemm(*arguments)
    with pytest.raises(ValueError):
        ops.gemm(*reversed(arguments))
    alive = [weakref.ref(each) for each in (*arguments, result)]
    del arguments, result
    gc.collect()
    assert [each() for each in alive] == [None] * 4


def test_threads_share_the_operators():
    arguments = converted(labelled, operands("gemm"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ops.gemm(*arguments), range(200)))
    assert len(take_launches()) == 200


@pytest.fixture
def saxpy():
    return cubinet.KernelSet(os.environ["SAXPY"]).find("saxpy", {"items": 4})


def test_a_launch_reads_tensors_and_their_stream_without_python(saxpy):
    x, y = labelled(meta(9, dtype=FP32)[1:]), on_gpu(2, 4, dtype=FP32).requires_grad_()
    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    saxpy.launch(1, 32, 2, x, y, 8)
    sys.setprofile(None)
    (launch,) = take_launches()
    assert (launch["stream"], called) == (STREAM, ["launch", "increment_version"])
    assert launch["arguments"] == struct.pack("=fQQQ", 2, x.data_ptr(), y.data_ptr(), 8).hex()


def test_a_launch_without_a_tensor_takes_the_current_stream(saxpy, monkeypatch):
    def stream():
        saxpy.launch(1, 32, 2, 0x1000, 0x2000, 8)
        return take_launches()[0]["stream"]

    assert stream() == 0
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert stream() == STREAM
    streams = SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=0x70))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=streams, ndarray=()))
    with pytest.raises(ValueError, match="different current streams"):
        stream()


def test_autograd_counts_the_tensors_that_a_kernel_may_write(saxpy):
    kernels = cubinet.KernelSet(os.environ["VARIED"])
    x, y = on_gpu(16, dtype=FP32), on_gpu(16, dtype=FP32)
    saxpy.launch(1, 32, 2, x, y, 8)
    assert (x._version, y._version) == (0, 1)
    kernels.find("row_sums").launch(1, None, y, x, 16, 2)  # neither pointer is const
    assert (x._version, y._version) == (0, 2)
    with torch.inference_mode():  # whose tensors have no version
        saxpy.launch(1, 32, 2, x, on_gpu(16, dtype=FP32), 8)


def test_a_tensor_map_brings_pytorchs_stream(saxpy):
    saxpy.launch(1, 32, 2, type(saxpy.tensor_map(on_gpu(8, 64), (8, 8)))(bytes(8)), None, 8)
    assert take_launches()[0]["stream"] == STREAM


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (lambda: on_gpu(8), "the tensor holds bfloat16"),
        (lambda: on_gpu(8, dtype=torch.float8_e5m2fnuz), "the tensor holds float8_e5m2fnuz"),
        (lambda: labelled(meta(4, 4, dtype=FP32).T), "not contiguous"),
        (lambda: labelled(meta(4, dtype=FP32), "cuda:1"), "not on CUDA device 0"),
        (lambda: torch.zeros(4), "not on CUDA device 0"),
    ],
)
def test_a_wrong_tensor_launches_nothing(saxpy, tensor, message):
    with pytest.raises((TypeError, ValueError), match=f"argument 3 of saxpy: .*{message}"):
        saxpy.launch(1, 32, 2, on_gpu(8, dtype=FP32), tensor(), 8)
    assert take_launches() == []
