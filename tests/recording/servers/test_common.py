"""The JITs that both servers install. ci/nightly runs these in each server's environment."""

import sys

from machine import python

CUTE = """
import hashlib, sys, cutlass, cutlass.cute as cute
from cutlass.cute.runtime import make_fake_compact_tensor

@cute.kernel
def fill(tensor: cute.Tensor, value: cutlass.Constexpr):
    tensor[cute.arch.thread_idx()[0]] = cutlass.Float32(value)

@cute.jit
def launch(tensor: cute.Tensor, value: cutlass.Constexpr):
    fill(tensor, value).launch(grid=(1, 1, 1), block=(32, 1, 1))

@cute.jit
def triple(number: cutlass.Int32):
    cute.printf("{}", number * 3)

tensor = make_fake_compact_tensor(cutlass.Float32, (32,))
compiled = cute.compile(launch, tensor, float(sys.argv[1]), options="--enable-tvm-ffi")
compiled.export_to_c("launch.o", function_name="launch")
print(hashlib.sha256(open("launch.o", "rb").read()).hexdigest(), flush=True)
cute.compile(triple, 1)(5)
"""
TILELANG = """
import tilelang, tilelang.language as T

@T.prim_func
def double(values: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            values[i] *= 2

kernel = tilelang.compile(double, target={"kind": "cuda", "arch": "sm_90a"})
print("RESULT", kernel.get_kernel_source())
"""
FINGERPRINT = """
import os
from flashinfer.autotuner.autotuner import _collect_metadata
from flashinfer.jit import cute_dsl_core
print(_collect_metadata(), cute_dsl_core._hash_source_files((cute_dsl_core.__file__,)))
open(os.environ["CACHE"] + "/a", "a").close()
"""


def test_cute_compile(recorder, server):
    for machine in recorder, server:
        machine.with_toolkit().env["CUTE_DSL_ARCH"] = "sm_90a"
        machine.program = sys.executable, machine.write("program.py", CUTE)
    recorded = recorder.record([*recorder.program, 2]).stdout
    assert recorded.endswith("\n15\n")
    assert server.without_compilers().run([*server.program, 2], "--strict").stdout == recorded
    output, (miss,) = server.misses([*server.program, 3])
    assert output != recorded and miss["jit"] == "cute_dsl"


def test_tilelang(recorder, server):
    recorded = recorder.with_toolkit().record([sys.executable, recorder.write("p.py", TILELANG)])
    assert "cubinet: warning" not in recorded.stderr
    server.with_toolkit().without_compilers()
    replayed = server.run([sys.executable, server.write("p.py", TILELANG)], "--strict")
    assert replayed.stdout.split("RESULT")[1] == recorded.stdout.split("RESULT")[1]


def test_flashinfers_tuning_and_cute_objects_are_keyed_alike_in_another_install(recorder, server):
    recorded = recorder.with_toolkit().record(python(FINGERPRINT), "--folder", "CACHE").stdout
    server.reinstall("flashinfer", "flashinfer_python")
    record = server.with_toolkit().reinstall("tvm_ffi", "apache_tvm_ffi") / "RECORD"
    record.write_text("../../../bin/script,sha256=other,1\n" + record.read_text())
    assert server.run(python(FINGERPRINT), "--strict").stdout == recorded
