"""Opening, inspecting and loading."""

import copy
import ctypes
import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import cubinet
import pytest
from running import EXAMPLE, ROOT, build, build_altered, python, run

pytestmark = pytest.mark.usefixtures("stand_in")


def test_inspect_lists_every_target(saxpy):
    artifacts = cubinet.inspect(saxpy)
    assert sorted((each.params["items"], each.target) for each in artifacts) == [
        (items, target) for items in "14" for target in ("compute_80", "sm_90a")
    ]
    for artifact in artifacts:
        assert artifact.argument_sizes == [4, 8, 8, 8]
        assert artifact.constants["tile"] == 256 * int(artifact.params["items"])


def test_inspect_names_a_file_that_is_no_archive(saxpy):
    with pytest.raises(cubinet.Error, match="saxpy.cu"):
        cubinet.inspect(saxpy.with_name("saxpy.cu"))


def test_the_parameters_that_inspect_gives_find_their_variant(tmp_path):
    matrix = {"items": [1], "tile": [{"wide": True, "type": "int"}, {"wide": False, "type": "int"}]}
    archive = build_altered(tmp_path, kernel={"matrix": matrix})
    kernels = cubinet.KernelSet(archive)
    first, second = (artifact.params for artifact in cubinet.inspect(archive))
    assert first == {"items": "1", "tile.type": "int", "tile.wide": "false"}
    assert kernels.find("saxpy", first).params == first
    assert kernels.find("saxpy", {"tile.wide": True}).params == second


def test_numbers_compare_by_value(tmp_path):
    build_altered(tmp_path, kernel={"matrix": {"items": [1], "eps": ["EPS"]}})
    manifest = tmp_path / "manifest.json"
    manifest.write_text(
        manifest.read_text().replace('"EPS"', "1e-5, 0.50, 1E3, 0.12345678901234567891")
    )
    kernels = cubinet.KernelSet(archive := build(tmp_path))
    for value, spelling in (1e-5, "1e-5"), (0.5, "0.50"), (Decimal(".5"), "0.50"), (1000, "1E3"):
        assert kernels.find("saxpy", {"eps": value, "items": 1.0}).params["eps"] == spelling
    found = [kernels.find("saxpy", each.params).params["eps"] for each in cubinet.inspect(archive)]
    assert found == ["0.12345678901234567891", "0.50", "1E3", "1e-5"]


def test_a_device_is_understood_or_refused(saxpy):
    kernels = cubinet.KernelSet(saxpy)
    kernel = kernels.find("saxpy", {"items": 4}, device="cuda:1")
    assert (kernel.device, kernel.target) == (1, "compute_80")
    for method in (
        kernels.find,
        kernels.variants,
        kernels.preload,
        lambda _, **at: kernels.profile(**at),
    ):
        for device in None, 1 << 32, -1, 0.0, True, b"0", "cuda", "cpu", "cuda:4294967296":
            with pytest.raises((TypeError, ValueError), match="device is"):
                method("saxpy", device=device)


def test_variants_load_only_when_asked(saxpy):
    kernels = cubinet.KernelSet(saxpy)
    assert [each.constant("tile") for each in kernels.variants("saxpy")] == [256, 1024]
    assert kernels.profile().cubins == 1
    kernels.preload("saxpy")
    assert (kernels.profile().cubins, kernels.profile().ptx) == (2, 0)


def test_a_fallback_is_logged_or_if_strict_raised(saxpy, caplog):
    kernels = cubinet.KernelSet(saxpy)
    assert kernels.find("saxpy", {"items": 4}, device=1).target == "compute_80"
    assert "PTX" in caplog.text
    assert any("sm_90a" in line for line in kernels.profile(device=1).skipped)
    with pytest.raises(cubinet.Error, match="PTX"):
        cubinet.KernelSet(saxpy, strict=True).preload(device=1)


def test_a_lock_refuses_other_sources_and_debug_needs_leave(saxpy, tmp_path):
    other = build_altered(tmp_path, "--profile", "debug", defines={"CHANGED": "1"})
    with pytest.raises(cubinet.Error, match="debug"):
        cubinet.KernelSet(other).preload()
    assert cubinet.KernelSet(other, allow_debug=True).variants("saxpy")
    with pytest.raises(cubinet.Error, match="stale"):
        cubinet.KernelSet(other, lock=saxpy.with_suffix(".lock"), allow_debug=True).preload()


def test_requests_that_cannot_be_met(saxpy):
    with pytest.raises(ValueError, match="path of an archive"):
        cubinet.KernelSet()
    with pytest.raises(cubinet.Error, match="no installed wheel holds the kernel set 'other'"):
        cubinet.KernelSet(name="other")
    with pytest.raises(cubinet.Error, match="'absent'"):
        cubinet.KernelSet(saxpy, required=["absent"]).preload()
    with pytest.raises(ValueError, match="items"):
        cubinet.KernelSet(saxpy).find("saxpy")
    with pytest.raises(ValueError, match="null character"):
        cubinet.KernelSet(saxpy).find("saxpy\0other")


def test_a_closed_set_and_its_kernels_refuse_calls(saxpy):
    kernels = cubinet.KernelSet(saxpy)
    kernel = kernels.find("saxpy", {"items": 1})
    kernels.close()
    kernels.close()
    for call in kernels.preload, lambda: kernel.launch(1, 1, 1.0, None, None, 0):
        with pytest.raises(ValueError, match="closed"):
            call()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_the_same_set(saxpy, duplicate):
    kernels = cubinet.KernelSet(saxpy)
    other = duplicate(kernels)
    kernel = duplicate(other.find("saxpy", {"items": 4}))
    assert kernel.constant("tile") == 1024
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(kernel)
    kernels.close()
    for call in other.preload, lambda: kernel.target:
        with pytest.raises(ValueError, match="closed"):
            call()
    other.close()


def test_a_set_that_is_closed_during_a_call_is_unloaded_after_it(saxpy, stand_in, caplog):
    libraries = ctypes.CDLL(str(stand_in / "libstand_in_record.so")).loaded_libraries
    kernels, before = cubinet.KernelSet(saxpy), libraries()
    kernels.preload()
    during = []

    def close(_):
        kernels.close()
        during.append(libraries())

    caplog.handler.addFilter(close)  # runs inside the call, when that warns of PTX
    try:
        kernels.preload(device=1)
    finally:
        caplog.handler.removeFilter(close)
    assert (during, libraries()) == ([before + 2], before)


RACE = """
import sys, threading, cubinet
sys.setswitchinterval(1e-5)
errors = set()

def work(kernels, started):
    try:
        while True:
            kernels.find("saxpy", dict(items=4)).launch(1, 1, 1.0, None, None, 0)
            started.release()
            [each.target for each in kernels.variants("saxpy")]
    except Exception as error:
        errors.add(repr(error))
        started.release()

for _ in range(100):
    shared = cubinet.KernelSet("{archive}"), threading.Semaphore(0)
    threads = [threading.Thread(target=work, args=shared) for _ in range(3)]
    [thread.start() for thread in threads]
    shared[1].acquire()
    shared[0].close()
    [thread.join() for thread in threads]
print(*errors)
"""


def test_threads_that_race_with_close_get_an_error(saxpy, stand_in):
    # glibc then overwrites freed memory, so that using it does not go unnoticed.
    done = python(RACE.format(archive=saxpy), LD_LIBRARY_PATH=stand_in, MALLOC_PERTURB_=165)
    assert done.stdout == "ValueError('this kernel set is closed. Open it again.')\n"


def test_the_kernels_of_an_imported_cubin_load_once_and_share_its_globals(tmp_path, stand_in):
    (tmp_path / "k.cu").write_text("""__device__ int total;
        extern "C" __global__ void add() { ++total; }
        extern "C" __global__ void get(int* p) { *p = total; }""")
    run(os.environ["CUBINET_NVCC"], "-cubin", "-arch=sm_90", "k.cu", cwd=tmp_path)
    run("cubinet", "import", "k.cubin", "-o", "k.cubinet", cwd=tmp_path)
    loaded = ctypes.CDLL(str(stand_in / "libstand_in_record.so")).loaded_libraries
    before, kernels = loaded(), cubinet.KernelSet(tmp_path / "k.cubinet")
    assert kernels.find("add").variable("total") == kernels.find("get").variable("total")
    assert loaded() == before + 1
    kernels.close()
    assert loaded() == before


@pytest.fixture
def compiler(tmp_path, stand_in, monkeypatch):
    """The options of a build whose nvcc notes each compile in the file `log`."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_in))
    monkeypatch.setenv("CUBINET_STAND_IN", "cc=9.0")
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(f"""#!/bin/sh
        case "$*" in *cubinet_batch.cu*) echo compile >>{tmp_path}/log;; esac
        exec {os.environ["CUBINET_NVCC"]} "$@" """)
    nvcc.chmod(0o755)
    return ["--nvcc", str(nvcc), "--cache-dir", str(tmp_path / "cache")]


def test_a_miss_is_compiled_once_for_all_ranks_and_recorded(saxpy, compiler, tmp_path):
    manifest = saxpy.with_name("manifest.json")
    code = f"""import cubinet
kernels = cubinet.KernelSet('{saxpy}', manifest='{manifest}', build_options={compiler})
assert kernels.find("saxpy", {{"items": 4}}).archive == '{saxpy}'
kernel = kernels.find("saxpy", {{"items": 8}})
kernel.launch(1, None, 1, None, None, 0)
print(kernel.constant("tile"), kernel.target, kernels.profile().cubins)"""
    (tmp_path / "temporary").mkdir()
    variables = {"CUBINET_USAGE": tmp_path / "usage", "TMPDIR": tmp_path / "temporary"}
    with ThreadPoolExecutor(3) as ranks:
        printed = set(ranks.map(lambda _: python(code, **variables).stdout, range(4)))
    assert printed == {"2048 sm_90a 2\n"}
    assert (tmp_path / "log").read_text() == "compile\n"
    assert not list((tmp_path / "temporary").iterdir())
    run(
        "cubinet",
        "build",
        manifest,
        "--usage",
        tmp_path / "usage",
        "--targets=sm_90a",
        "-o",
        tmp_path / "next",
        *compiler,
    )
    assert {each.params["items"] for each in cubinet.inspect(tmp_path / "next")} == {"4", "8"}


def test_a_module_is_shared_when_each_kernel_misses(compiler):
    kernels = cubinet.KernelSet(
        manifest=ROOT / "tests/runtime/any_kernel/manifest.json", build_options=compiler
    )
    add, get = kernels.find("add", {"k": 5}), kernels.find("get", {"k": 5})
    assert add.variable("sums::total") == get.variable("sums::total")


def test_a_stale_artifact_is_compiled_again_and_a_failure_is_told(saxpy, compiler, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    (source / "block.cuh").write_text("constexpr int kThreads = THREADS;\n")
    kernels = cubinet.KernelSet(
        saxpy, manifest=source / "manifest.json", build_options=[*compiler, "-DTHREADS=32"]
    )
    assert kernels.find("saxpy", {"items": 4}).constant("tile") == 128
    with pytest.raises(cubinet.Error, match='(?s)could not be compiled.*"many" is undefined'):
        kernels.find("saxpy", {"items": "many"})
    with pytest.raises(cubinet.Error, match="no manifest entry can make it"):
        kernels.find("saxpy", {"items": "1>; int x<"})


def test_without_a_compiler_a_miss_is_the_usual_error(saxpy, compiler):
    messages = []
    for options in (
        {},
        {"manifest": saxpy.with_name("manifest.json"), "build_options": ["--nvcc=gone"]},
    ):
        with pytest.raises(cubinet.Error) as caught:
            cubinet.KernelSet(saxpy, **options).find("saxpy", {"items": 8})
        messages.append(str(caught.value))
    assert messages[1].startswith(messages[0]) and "nvcc was not found" in messages[1]


def test_an_artifact_made_from_an_older_external_header_is_a_miss(compiler, tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/outer.h").write_text('#include "inner.h"')
    (tmp_path / "library/inner.h").write_text("#define VALUE 1")
    (tmp_path / "k.cu").write_text("#include <outer.h>\n__global__ void k() {}")
    entry = {"name": "k", "source": "k.cu", "entry": "k", "constants": {"value": "VALUE"}}
    manifest, archive = tmp_path / "m.json", tmp_path / "k.cubinet"
    keys = {"name": "set", "targets": ["sm_90"], "external_include_dirs": ["library"]}
    manifest.write_text(json.dumps(keys | {"kernels": [entry]}))
    run("cubinet", "build", manifest, "-o", archive, *compiler)

    def found():
        kernel = cubinet.KernelSet(archive, manifest=manifest, build_options=compiler).find("k")
        return kernel.constant("value"), kernel.archive == str(archive)

    assert found() == (1, True)
    (tmp_path / "library/inner.h").write_text("#define VALUE 7")
    assert found() == (7, False)
    shutil.rmtree(tmp_path / "library")
    assert found() == (1, True)
