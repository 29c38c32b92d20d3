"""After any edit, a program prints under a replay what it prints with no cubinet and no caches.

The program builds a C++ module with TVM FFI and Ninja, and compiles a Triton kernel. A case is one
edit to their sources, flags or variables. ci/differential runs many more of them.
"""

import os
import random
import shutil
import subprocess
import sys

import pytest
from machine import Machine
from seeding import seeds

EDITS = 4
PROGRAM = """
import ctypes, hashlib, os, sys
sys.modules["torch"] = None  # which TVM FFI would take seconds to import
import triton, tvm_ffi.cpp
from triton.backends.compiler import GPUTarget
import kernel

os.environ["CPATH"] = os.pathsep.join(map(os.path.abspath, os.environ["FOLDERS"].split()))
source = '#include <top.h>\\nextern "C" int answer() { return TOP * 10000 + DEEP * 100 + FLAG; }'
# TVM FFI's own headers would take most of the time, and are not what is tested.
guards = "CONTAINER_TENSOR DTYPE ERROR EXTRA_C_ENV_API FUNCTION".split()
flags = [*sys.argv[1:], *(f"-DTVM_FFI_{name}_H_" for name in guards)]
library = tvm_ffi.cpp.build_inline("answer", cpp_sources=source, extra_cflags=flags)
print(ctypes.CDLL(library).answer())

source = triton.compiler.ASTSource(kernel.fill, {"p": "*i32"})
compiled = triton.compile(source, GPUTarget("cuda", 90, 32))
print(hashlib.sha256(compiled.asm["cubin"]).hexdigest())
"""
KERNEL = """
import os, triton, triton.language as tl
from helper import offset
WIDTH = tl.constexpr(int(os.environ["WIDTH"]))

@triton.jit
def fill(p):
    tl.store(p + tl.arange(0, WIDTH), offset() + {})
"""
HELPER = "import triton\n\n@triton.jit\ndef offset():\n    return {}\n"
TEXTS = {
    "first/top.h": "#include <deep.h>\n#define TOP {}\n",
    "second/top.h": '#include "../common/deep.h"\n#define TOP {}\n',
    "first/deep.h": "#define DEEP {}\n",
    "second/deep.h": "#define DEEP {}\n",
    "common/deep.h": "#define DEEP {}\n",
    "kernel.py": KERNEL,
    "helper.py": HELPER,
}


class Program:
    def __init__(self, generator):
        self.random = generator
        self.values = {name: generator.randrange(10, 99) for name in TEXTS}
        self.values |= {"first/top.h": None, "first/deep.h": None}
        self.flag, self.width, self.folders = 0, 32, ["first", "second"]
        self.written = {}

    def edit(self):
        name = self.random.choice([*TEXTS, "flag", "width", "folders"])
        if name == "flag":
            self.flag = self.random.randrange(3)
        elif name == "width":
            self.width = self.random.choice([32, 64])
        elif name == "folders":
            self.folders.reverse()
        elif name.startswith("first") and self.values[name] and self.random.random() < 0.5:
            self.values[name] = None
        else:
            self.values[name] = self.random.randrange(10, 99)
        return name

    def install(self, machine):
        """Returns the command. An edited file may keep its size, and get an older time."""
        machine.write("program.py", PROGRAM)
        (machine.home / "first").mkdir(exist_ok=True)
        for name, value in self.values.items():
            path = machine.home / name
            if value is None:
                path.unlink(missing_ok=True)
            elif self.written.get(path) != value:
                machine.write(name, TEXTS[name].format(value))
                os.utime(path, self.random.choice([None, (1, 1)]))
            self.written[path] = value
        machine.env |= {"WIDTH": str(self.width), "FOLDERS": " ".join(self.folders)}
        # A cubin's line table holds its source's path and time.
        machine.env |= {"TRITON_DISABLE_LINE_INFO": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        return sys.executable, "program.py", f"-DFLAG={self.flag}"


def plain_output(program, folder):
    machine = Machine(folder)
    command = program.install(machine)
    return subprocess.check_output(command, env=machine.env, cwd=folder, text=True)


@pytest.mark.parametrize("seed", seeds(EDITS * 100))
def test_a_replay_equals_a_plain_run(tmp_path, recorder, server, seed):
    program = Program(random.Random(seed))
    recorded = recorder.record(program.install(recorder)).stdout
    assert recorder.run(program.install(recorder), "--strict").stdout == recorded
    outputs = {recorded}
    for step in range(EDITS):
        edit = program.edit()
        expected = plain_output(program, tmp_path / f"plain{step}")
        outputs.add(expected)
        # The server's lasting caches also hold what its earlier steps have compiled.
        assert server.run(program.install(server)).stdout == expected, (step, edit)
        if program.random.random() < 0.5:
            extended = recorder.record(program.install(recorder), "--base", recorder.archive)
            assert extended.stdout == expected, (step, edit)
    assert len(outputs) > 1, "no edit mattered, so the comparison means nothing"
    shutil.rmtree(tmp_path)
