"""The real JITs that build with Ninja, which need no GPU for that."""

import os
import shutil
import sys

import pytest
from machine import Machine, python, shell

PROGRAMS = {
    "flashinfer": """
import importlib.util
# Its JIT alone: the rest of the package takes long to import, and has many more requirements.
sys.modules["flashinfer"] = importlib.util.module_from_spec(importlib.util.find_spec("flashinfer"))
from flashinfer.jit import core
spec = core.gen_jit_spec("answer", [source], extra_cuda_cflags=flags, extra_include_paths=folders)
if "BATCH" in os.environ:
    core.build_jit_specs([spec])
print(spec.build_and_load().answer())
""",
    "torch_extensions": """
import ctypes, torch.utils.cpp_extension as extension
folders = list(map(str, folders))
library = extension.load_inline("answer", source.read_text(), extra_cflags=flags,
    extra_include_paths=folders, is_python_module=False, no_implicit_headers=True)
print(ctypes.CDLL(library).answer())
""",
    "tvm_ffi": """
import ctypes, tvm_ffi.cpp
# Paths that are given as flags are no part of its key.
os.environ["CPATH"] = os.pathsep.join(map(str, folders))
print(ctypes.CDLL(tvm_ffi.cpp.build_inline("answer", cpp_sources=source.read_text())).answer())
""",
}
START = """
import os, sys
from pathlib import Path
source = Path("kernels/answer.cu").absolute()
flags = [word for word in sys.argv[1:] if word[0] == "-"]
folders = [Path(word).absolute() for word in sys.argv[1:] if word[0] != "-"]
"""
SOURCE = """
#include <value.h>
#ifndef MORE
#define MORE 0
#endif
extern "C" int answer() { return VALUE + MORE; }
#ifdef __CUDACC__
#include <tvm/ffi/c_api.h>
extern "C" int __tvm_ffi_answer(void*, const TVMFFIAny*, int32_t, TVMFFIAny* result) {
  result->type_index = kTVMFFIInt;
  result->v_int64 = answer();
  return 0;
}
#endif
"""


def program(jit, *words):
    return *python(START + PROGRAMS[jit]), "first", "second", *words


def prepare(machine):
    machine.write("kernels/answer.cu", SOURCE)
    machine.write("first/other.h", "")
    machine.write("second/value.h", '#include "../common/deep.h"\n')
    machine.write("common/deep.h", "#define VALUE 42\n")
    machine.with_toolkit().env["FLASHINFER_CUDA_ARCH_LIST"] = "9.0a"
    return machine


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    made = {}

    def copy_to(machine, jit):
        if jit not in made:
            made[jit] = prepare(Machine(tmp_path_factory.mktemp(jit) / "a"))
            done = made[jit].record(program(jit))
            assert done.stdout == "42\n" and "cubinet: warning" not in done.stderr
            assert made[jit].kernels()[jit, "kernel", "answer"] == 1
        shutil.copy(made[jit].archive, machine.archive)
        return prepare(machine)

    return copy_to


@pytest.mark.parametrize("jit", ["flashinfer", "torch_extensions"])
def test_a_moved_module_is_found_with_or_without_compilers(server, recordings, jit):
    recordings(server, jit)
    # The command may put a real Ninja first on its PATH.
    activated = "env", "PATH=/usr/bin:/bin", "BATCH=1", *program(jit)
    assert server.run(activated, "--strict").stdout == "42\n"
    assert server.without_compilers().run(program(jit), "--strict").stdout == "42\n"
    _, misses = server.misses(program(jit, "-DMORE=1"))
    assert misses[0]["jit"] == jit and misses[0]["reason"].endswith("there is no compiler")


def test_tvm_ffi(server):
    prepare(server).record(program("tvm_ffi"))
    assert server.run(program("tvm_ffi"), "--strict").stdout == "42\n"
    assert server.run(program("tvm_ffi"), "--strict", env={"PATH": "/absent"}).stdout == "42\n"
    # This hides the recorded header, through CPATH.
    hiding = server.write("first/value.h", "#define VALUE 9\n")
    assert server.misses(program("tvm_ffi"))[0] == "9\n"
    hiding.unlink()
    server.write("common/deep.h", "#define VALUE 7\n")
    assert server.misses(program("tvm_ffi"))[0] == "7\n"


def test_whatever_the_compiler_would_read_differently_builds_again(server, recordings):
    """In the lasting cache, so that each step also meets the module that the last one built."""
    recordings(server, "flashinfer")

    def answer(*words, prefix=()):
        return int(server.run([*prefix, *program("flashinfer", *words)]).stdout)

    os.utime(server.write("common/deep.h", "#define VALUE 7\n"), (0, 0))
    assert answer() == 7
    os.utime(server.write("common/deep.h", "#define VALUE 8\n"), (0, 0))
    assert answer() == 8
    server.write("first/value.h", "#define VALUE 9\n")
    assert answer() == 9
    assert answer(prefix=["env", "NVCC_APPEND_FLAGS=-DMORE=10"]) == 19


def test_other_flags_in_the_environment_skip_the_part(server, recordings):
    done = recordings(server, "flashinfer").run(
        program("flashinfer"), env={"NVCC_APPEND_FLAGS": "-DMORE=1"}, status=1
    )
    assert "recorded with no nvcc flags" in done.stderr


@pytest.mark.parametrize("when", ["during", "after"])
def test_a_source_that_is_edited_while_recording_does_not_get_the_old_code(recorder, when):
    edit = f"echo '#define VALUE 7' >{recorder.home}/common/deep.h"
    prepare(recorder).write("build.py", START + PROGRAMS["tvm_ffi"])
    build = f"{sys.executable} build.py first second"
    if when == "during":
        recorder.write("bin/c++", f'#!/bin/sh\n/usr/bin/c++ "$@" && {edit}').chmod(0o755)
        script = f"PATH=~/bin:$PATH {build}; echo >$CACHE/a"
    else:
        script = f"{build}; {edit}"
    done = recorder.record(shell(script), "--python", sys.executable, "--folder", "CACHE")
    assert done.stdout == "42\n"
    assert ("a source changed while it was being built" in done.stderr) == (when == "during")
    assert recorder.run(shell(build), "--python", sys.executable).stdout == "7\n"
