"""Real SGLang's own JIT, which builds for a named GPU with none there."""

import shutil

from machine import python

PROGRAM = """
import os, sys, torch
from sglang.kernels.jit.utils import load_jit
torch.cuda.current_device = lambda: 0
torch.cuda.get_device_capability = lambda device=None: (9, 0)
source = os.path.join(sys.argv[1], "answer.cuh")
print("RESULT", load_jit("answer", cuda_files=[source], cuda_wrappers=[("get", "get")]).get())
"""
SOURCE = """
#include "value.h"
__global__ void kernel(int* p) { *p = VALUE; }
int get() { return VALUE; }
"""


def test_a_module_is_found_with_no_toolkit_until_its_header_changes(recorder, server):
    recorder.write("k/value.h", "#define VALUE 42")
    program = *python(PROGRAM), recorder.write("k/answer.cuh", SOURCE).parent
    # As some images set it.
    compiler = recorder.env["CXX"] = server.env["CXX"] = recorder.home / "g++"
    compiler.symlink_to(shutil.which("g++"))
    done = recorder.with_toolkit().record(program)
    assert done.stdout.endswith("RESULT 42\n") and "cubinet: warning" not in done.stderr
    assert [key[:2] for key in recorder.kernels() if key[1] != "data"] == [("sglang", "kernel")]
    compiler.unlink()
    server.with_toolkit().without_compilers().reinstall("tvm_ffi", "apache_tvm_ffi")
    assert server.run(program, "--strict").stdout.endswith("RESULT 42\n")
    recorder.write("k/value.h", "#define VALUE 7")
    assert server.misses(program)[1][0]["reason"].endswith("there is no compiler")


def test_the_toolkit_in_its_wheels_serves_as_any_other(recorder, server):
    hide = 'for d in /usr/local/cuda*; do mount -t tmpfs none "$d" || true; done; exec "$@"'
    wheels_only = {
        "prefix": ("unshare", "--map-root-user", "--mount", "sh", "-c", hide, "-"),
        "env": {"CUDA_HOME": None},
    }
    recorder.write("k/value.h", "#define VALUE 42")
    program = *python(PROGRAM), recorder.write("k/answer.cuh", SOURCE).parent
    recorder.with_toolkit().record(program, **wheels_only)
    assert server.with_toolkit().run(program, "--strict", **wheels_only).stdout.endswith(" 42\n")
    recorder.write("k/value.h", "#define VALUE 7")
    assert server.run(program, **wheels_only).stdout.endswith("RESULT 7\n")
    recorder.write("k/value.h", "#define VALUE 42")
    assert server.without_compilers().run(program, "--strict").stdout.endswith("RESULT 42\n")
