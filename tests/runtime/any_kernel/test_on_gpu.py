"""Modules, typed arguments, tensor maps, Triton and the examples, with real results."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import cubinet
import pytest

pytestmark = pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs a GPU")

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples/installed"
NVCC = os.environ["CUBINET_NVCC"]
TOOLS = "--nvcc", NVCC, "--python", sys.executable


def command(*words):
    subprocess.run([os.environ["CUBINET"], *words], check=True)


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return torch


@pytest.fixture(scope="module")
def kernels(torch, tmp_path_factory):
    archive = tmp_path_factory.mktemp("built") / "kernels.cubinet"
    command("build", HERE / "manifest.json", "-o", archive, *TOOLS)
    return cubinet.KernelSet(archive)


def integer(torch, value=0):
    return torch.tensor([value], dtype=torch.int32, device="cuda")


def total_after_adding(torch, add, get):
    out = integer(torch)
    for value in 3, 4:
        add.launch(1, 1, integer(torch, value))
    get.launch(1, 1, out)
    return out.item()


def test_a_module_shares_its_globals(torch, kernels):
    for k in 1, 2:
        add, get = kernels.find("add", {"k": k}), kernels.find("get", {"k": k})
        assert total_after_adding(torch, add, get) == 7 * k
    for name, values in ("sums::total", [14]), ("calls", [2]), ("step", [1, 0]):
        seen = torch.as_tensor(add.variable(name), device="cuda")
        assert seen.view(torch.int32).tolist() == values


def test_a_module_shares_its_virtual_functions(torch, kernels):
    slot, out = torch.zeros(1, dtype=torch.int64, device="cuda"), integer(torch)
    kernels.find("make").launch(1, 1, slot)
    kernels.find("use").launch(1, 1, slot, out)
    assert out.item() == 42


def test_a_module_that_is_compiled_on_a_miss(torch):
    kernels = cubinet.KernelSet(manifest=HERE / "manifest.json", build_options=TOOLS)
    add, get = kernels.find("add", {"k": 5}), kernels.find("get", {"k": 5})
    assert total_after_adding(torch, add, get) == 35


def test_an_imported_object_is_one_module(torch, tmp_path):
    source = f'#include "{HERE}/kernels.cu"\ntemplate __global__ void add<3>(const int*);'
    (tmp_path / "k.cu").write_text(source)
    subprocess.run([NVCC, "-c", "-arch=sm_90", "k.cu"], cwd=tmp_path, check=True)
    command("import", tmp_path / "k.o", "-o", tmp_path / "k.cubinet")
    kernels = cubinet.KernelSet(tmp_path / "k.cubinet")
    assert (
        total_after_adding(torch, kernels.find("_Z3addILi3EEvPKi"), kernels.find("_Z3getPi")) == 21
    )


def test_arguments_are_converted_or_refused(torch, kernels):
    mix, out = kernels.find("mix"), torch.zeros(2, 2, device="cuda")
    rest = 1, 0.5, 7, -1, struct.pack("ii", 0, 10), 100
    mix.launch(1, 1, out, *rest)
    assert out[0, 0].item() == -112.5
    get = kernels.find("own", {"unused": 1})
    get.launch(1, 1, out.int())
    with pytest.raises(TypeError, match=r"takes int\*, and the tensor holds float32"):
        get.launch(1, 1, out)
    for wrong, message in (out.int().T, "not contiguous"), (out.int().cpu(), "not on CUDA"):
        with pytest.raises(ValueError, match=message):
            get.launch(1, 1, wrong)


def test_a_launch_follows_the_current_stream_into_a_graph(torch, kernels):
    get, out, graph = kernels.find("own", {"unused": 2}), integer(torch, 9), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        get.launch(1, 1, out)
    assert out.item() == 9
    graph.replay()
    assert out.item() == 0


def test_a_tensor_map_of_a_strided_tensor(torch, kernels):
    copy, out = kernels.find("copy_box"), torch.zeros(4, 8, device="cuda")
    tensor = torch.randn(10, 64, device="cuda")[:, :20]
    copy.launch(1, 1, copy.tensor_map(tensor, (4, 8)), out)
    assert torch.equal(out, tensor[2:6, 4:12])

    # With no tensor among the arguments, the map brings PyTorch's stream.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        copy.launch(1, 1, copy.tensor_map(tensor, (4, 8)), out.data_ptr())
    tensor.add_(1)
    graph.replay()
    assert torch.equal(out, tensor[2:6, 4:12])


def test_triton_built_and_imported(torch, kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "jit"))
    from rows import row_sums

    rows, expected = torch.randn(5, 800, device="cuda"), torch.zeros(5, device="cuda")
    row_sums[(5,)](expected, rows, 800, 2.0, 1024, num_warps=8)
    torch.testing.assert_close(expected, 2 * rows.sum(1), atol=1e-3, rtol=0)
    command("import", tmp_path / "jit", "-o", tmp_path / "jit.cubinet")
    for each in kernels, cubinet.KernelSet(tmp_path / "jit.cubinet"):
        out = torch.zeros_like(expected)
        each.find("row_sums").launch(5, None, out, rows, 800, 2)
        assert torch.equal(out, expected)


@pytest.mark.parametrize(
    ("example", "package"), [("gemm", "deep_gemm"), ("norm", "flashinfer"), ("activation", "vllm")]
)
def test_the_examples_match_their_packages(torch, example, package):
    pytest.importorskip(package)
    printed = subprocess.check_output([sys.executable, EXAMPLES / f"{example}.py"], text=True)
    assert "The results are equal" in printed
