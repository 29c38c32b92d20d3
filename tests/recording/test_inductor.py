"""Real Inductor, whose CPU kernels need a compiler to build and its version to be found again."""

import shutil
import sys

import pytest
from machine import Machine

PROGRAM = """
import torch, operators
from torch._dynamo.utils import counters
function = lambda x: torch.ops.own.scale(x).sin() + 1
x = torch.arange(100.0)
torch.testing.assert_close(torch.compile(function)(x), function(x))
print("hits:", counters["inductor"]["fxgraph_cache_hit"])
"""
OPERATORS = """
import factors, torch
library = torch.library.Library("own", "DEF")
library.define("scale(Tensor x) -> Tensor")
library.impl("scale", lambda x: x * factors.SCALE, "CompositeImplicitAutograd")
"""
# As conda names it.
COMPILER = "x86_64-conda-linux-gnu-c++"


def prepare(machine):
    machine.write("operators.py", OPERATORS)
    machine.write("factors.py", "SCALE = 2")
    machine.write("bin/unused", "").with_name(COMPILER).symlink_to(shutil.which("g++"))
    machine.env |= {
        "PATH": f"{machine.home}/bin:{machine.env['PATH']}",
        "CXX": COMPILER,
        "TORCHINDUCTOR_COMPILE_THREADS": 1,
        "PYTHONDONTWRITEBYTECODE": 1,
    }
    machine.program = sys.executable, machine.write("program.py", PROGRAM)
    return machine


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    machine = prepare(Machine(tmp_path_factory.mktemp("inductor") / "a"))
    secrets = {"TRITON_SERVER_TOKEN": "canary-one", "PYTORCH_PROJECT": "canary"}
    machine.done = machine.record(machine.program, env=secrets)
    return machine


@pytest.fixture
def server(server, first):
    shutil.copy(first.archive, server.archive)
    return prepare(server)


def test_it_replays_with_no_compiler(first, server):
    assert first.done.stdout == "hits: 0\n" and "not recorded" not in first.done.stderr
    assert "install path: inductor library CPU kernel" in first.done.stderr
    assert first.kernels()["inductor", "graph", "cpp_fused_add_mul_sin_0"] == 2
    assert server.without_compilers().run(server.program, "--strict").stdout == "hits: 1\n"


def test_no_variable_is_recorded(first):
    assert not any(b"canary" in data for data in first.extracted().values())


def test_cpu_kernels_do_not_fit_another_cpu(server):
    done = server.run(server.program, env={"ATEN_CPU_CAPABILITY": "default"}, status=1)
    assert "recorded with CPU features" in done.stderr


def test_a_miss_names_the_setting(server):
    _, misses = server.misses(server.program, env={"TORCHINDUCTOR_SIZE_ASSERTS": 0})
    reasons = [miss["reason"] for miss in misses if miss["kind"] == "graph"]
    assert len(reasons) == 2
    assert all("inductor_config[size_asserts] (False, recorded as True)" in r for r in reasons)


def test_a_change_to_the_programs_own_operator_compiles_again(server):
    server.write("factors.py", "SCALE = 10")
    assert server.misses(server.program)[0] == "hits: 0\n"


def test_a_graph_that_bypasses_the_cache_is_a_miss(server):
    off = {"TORCHINDUCTOR_FX_GRAPH_CACHE": 0, "TORCHINDUCTOR_AUTOGRAD_CACHE": 0}
    _, misses = server.misses(server.program, env=off)
    assert "Inductor bypassed its cache" in [miss["reason"] for miss in misses]
