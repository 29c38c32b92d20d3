"""Each gate of ci/release passes what is right and stops what is not."""

import runpy
import zipfile

import pytest
from cubinet._loader.files import OPS_LIBRARY
from running import ROOT, build_altered, run

gates = runpy.run_path(str(ROOT / "ci/gates.py"))
NATIVE = "_native.abi3.so"
RELEASE_TARGETS = "--targets", "sm_80,sm_90a,sm_100f,sm_120,compute_80"


def faults(gate, *arguments):
    return "\n".join(gates[gate](*arguments))


def wheel_of(folder, binary, version="1.0.0"):
    path = folder / f"cubinet-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name in "bin/cubinet", "lib/libcubinet.so.1", "lib/libcubinet_ops.so.1", NATIVE:
            wheel.writestr(f"cubinet/{name}", binary)
    return path


def test_damage_and_size(saxpy, tmp_path):
    size = saxpy.stat().st_size
    assert not faults("damage", saxpy) and not faults("excess", saxpy, size)
    assert "budget" in faults("excess", saxpy, size - 1)
    (tmp_path / "cut").write_bytes(saxpy.read_bytes()[:-1])
    assert faults("damage", tmp_path / "cut")


def test_device_debug_code(saxpy, tmp_path):
    assert not faults("device_debug", saxpy)
    found = faults("device_debug", build_altered(tmp_path, "--profile", "debug"))
    assert "debug profile" in found and ".debug_line" in found


@pytest.mark.parametrize(
    ("flags", "found"), [("-DNDEBUG", ""), ("-O2", "__assert_fail"), ("-g -DNDEBUG", ".debug_info")]
)
def test_host_debug_code(tmp_path, flags, found):
    (tmp_path / "a.c").write_text("#include <assert.h>\nvoid f(int n) { assert(n); }")
    run("gcc", "-shared", "-fPIC", *flags.split(), "a.c", cwd=tmp_path)
    reported = faults("host_debug", wheel_of(tmp_path, (tmp_path / "a.out").read_bytes()))
    assert reported.rpartition(" ")[2] == found


@pytest.mark.parametrize(("path", "found"), [("$ORIGIN/../lib", False), ("$ORIGIN:/opt/lib", True)])
def test_library_paths(tmp_path, path, found):
    (tmp_path / "a.c").write_text("int n;")
    run("gcc", "-shared", f"-Wl,-rpath,{path}", "a.c", cwd=tmp_path)
    reported = faults("foreign_paths", wheel_of(tmp_path, (tmp_path / "a.out").read_bytes()))
    assert reported.endswith("'/opt/lib'") if found else not reported


def test_notices(tmp_path):
    wheel = wheel_of(tmp_path, b"")
    assert "CUTLASS" in faults("uncredited", wheel)
    with zipfile.ZipFile(wheel, "a") as files:
        files.write(ROOT / "THIRD_PARTY_NOTICES", "info/licenses/THIRD_PARTY_NOTICES")
        files.writestr("cubinet.libs/libzstd-0123abcd.so.1", b"")
        files.writestr("cubinet.libs/libnew-0123abcd.so.1", b"")
    assert faults("uncredited", wheel).split("no licence for ")[1:] == ["libnew"]


def test_lock_and_version(saxpy, tmp_path):
    lock = saxpy.with_suffix(".lock")
    assert not faults("mismatch", saxpy, lock, wheel_of(tmp_path, lock.read_bytes()))
    found = faults("mismatch", saxpy, lock, wheel_of(tmp_path, b"other", "1.1"))
    assert "another lock" in found and "version 1.1" in found


def test_blackwell_launchers(saxpy, tmp_path):
    wheel = wheel_of(tmp_path, OPS_LIBRARY.read_bytes())
    assert not faults("unlaunchable", saxpy, wheel)
    unknown = build_altered(tmp_path / "unknown", kernel={"implementation": "blackwell"})
    assert 'no launcher for {"kernel": "saxpy"' in faults("unlaunchable", unknown, wheel)

    # The library has launchers if it holds CUTLASS's code, which calls this.
    if "__cudaRegisterFatBinary" not in run("nm", OPS_LIBRARY).stdout:
        assert not gates["launchers_of"](wheel)
        return
    matrix = {"type": ["bf16"], "tile": [{"rows": 128, "columns": 128}, {"rows": 8, "columns": 8}]}
    (tmp_path / "empty.cu").write_text("__global__ void empty() {}")
    gemm = {"name": "gemm", "implementation": "blackwell", "matrix": matrix, "constants": {}}
    gemm |= {"source": str(tmp_path / "empty.cu"), "entry": "empty"}
    (fault,) = gates["unlaunchable"](build_altered(tmp_path / "gemm", kernel=gemm), wheel)
    assert '"rows": 8' in fault


def test_supported_gpus(saxpy, tmp_path):
    lock = saxpy.with_suffix(".lock")
    assert not faults("unserved", build_altered(tmp_path, *RELEASE_TARGETS), lock)
    found = faults("unserved", saxpy, lock)
    assert "--cc 10.3" in found and "--cc 9.0" not in found
