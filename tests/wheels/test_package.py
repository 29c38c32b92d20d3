"""What the cubinet wheel holds, and what importing it does."""

import re
import shutil
from importlib.metadata import requires, version
from pathlib import Path

import cubinet
from running import ROOT, python, run

PREFIX = Path(cubinet.__file__).parent


def test_importing_loads_no_library_and_writes_nothing(tmp_path, stand_in):
    places = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "cwd"], tmp_path)

    def loaded_by(statement):
        code = f"import sys; {statement}; print(open('/proc/self/maps').read(), *sys.modules)"
        seen = python(code, LD_LIBRARY_PATH=stand_in, **places).stdout
        return set(re.findall(r"libcuda|libcubinet|libtorch| packaging ", seen))

    assert loaded_by("import cubinet; cubinet.replay, cubinet.inspect, cubinet.Error") == set()
    assert loaded_by("from cubinet import *") == {"libcubinet"}
    assert not list(tmp_path.iterdir())


def test_the_operators_errors_are_seen_beside_another_copy_of_the_loader(tmp_path, saxpy, stand_in):
    shutil.copy(PREFIX / "lib/libcubinet.so.1", tmp_path)
    code = "from cubinet._loader import operators; operators.preload(0)"
    folders = f"{tmp_path}:{stand_in}"
    assert "saxpy" in python(code, LD_LIBRARY_PATH=folders, CUBINET_PATH=saxpy, status=1).stderr


def test_opening_a_set_leaves_cuda_alone(saxpy, stand_in):
    code = f"import cubinet; cubinet.KernelSet('{saxpy}'); print(open('/proc/self/maps').read())"
    seen = python(code, LD_LIBRARY_PATH=stand_in).stdout
    assert "libcubinet" in seen and "libcuda" not in seen


def test_the_command_has_the_wheels_version_and_keeps_its_exit_status():
    assert run("cubinet", "--version").stdout.split() == ["cubinet", version("cubinet")]
    assert "no verb" in run("cubinet", "biuld", status=2).stderr


def test_only_an_extra_requires_kernels_and_they_have_the_wheels_version():
    wanted = requires("cubinet")
    assert f'cubinet-kernels-cu13=={version("cubinet")}; extra == "cu13"' in wanted
    assert [each for each in wanted if "extra ==" not in each] == ["packaging>=22"]


def test_the_shipped_manifest_has_all_of_its_sources(tmp_path):
    run("cubinet", "lock", cubinet.SHIPPED_MANIFEST, "-o", "installed", cwd=tmp_path)
    run("cubinet", "lock", ROOT / "manifest/kernels.json", "-o", "checkout", cwd=tmp_path)
    lock = (tmp_path / "installed").read_bytes()
    assert lock == (tmp_path / "checkout").read_bytes()
    assert lock in (PREFIX / "lib/libcubinet_ops.so.1").read_bytes()


def test_nothing_links_cuda_pytorch_or_python():
    binaries = PREFIX / "bin/cubinet", PREFIX / "_native.abi3.so", *PREFIX.glob("lib/*.so.1")
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", *binaries).stdout)
    assert "libcubinet.so.1" in needed
    assert not [name for name in needed if re.search("cuda|torch|c10|python", name)]


def test_the_check_fails_with_no_gpu_rather_than_skip():
    assert "FP64" in run("cubinet-check", "--help").stdout
    refusal = run("cubinet-check", status=1, CUDA_VISIBLE_DEVICES="").stderr
    assert "pip install torch" in refusal or "sees no GPU" in refusal
    assert (PREFIX / "_check/suite/test_gemm.py").exists()
