"""Real Triton, which compiles for a named target with no GPU."""

import os
import shutil
import sys

import pytest
from forging import recording
from machine import Machine, shell

PROGRAM = """
import hashlib, sys
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.build import compile_module_from_src

@triton.jit
def scale(p, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(p + at, 2 * tl.load(p + at, at < n), at < n)

triton.knobs.compilation.listener = lambda cache_hit, **_: print("hit" if cache_hit else "compiled")
element, warps, block = sys.argv[1:] or ("fp32", 4, 128)
signature = {"p": "*" + element, "n": "i32", "BLOCK": "constexpr"}
source = ASTSource(scale, signature, {"BLOCK": int(block)})
kernel = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": int(warps)})
print(hashlib.sha256(kernel.asm["cubin"]).hexdigest())

# This is how Triton builds its launchers, with gcc.
HOST = '''#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "host"};
PyMODINIT_FUNC PyInit_host(void) { return PyModule_Create(&module); }'''
headers = triton.__path__[0] + "/backends/nvidia/include"
compile_module_from_src(HOST, "host", include_dirs=[headers])
"""
TUNED = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import MockTensor

class NoGpu:  # with warmup=True, Triton compiles and does not launch
    def get_current_device(self): return 0
    def get_current_stream(self, device): return 0
    def get_current_target(self): return GPUTarget("cuda", 90, 32)
triton.runtime.driver.set_active(NoGpu())

def timer(call, quantiles, times=[3.0, 1.0, 2.0]):
    call()
    print("timed")
    times.append(times.pop(0))
    return [times[-1]] * 3

@triton.jit
def fill(p, n, TYPE: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(p + tl.arange(0, BLOCK), tl.zeros([BLOCK], TYPE))

for key, hook in (["n"], None), (["n", "TYPE"], None), (["n"], lambda arguments: None):
    configs = [triton.Config({"BLOCK": size}, pre_hook=hook) for size in (32, 64, 128)]
    tuned = triton.autotune(configs, key, do_bench=timer)(fill)
    tuned.run(MockTensor(tl.float32), 100, TYPE=tl.float32, grid=(1,), warmup=True)
    print(tuned.best_config.kwargs, tuned.best_config.pre_hook is hook)
"""


def program(machine, *arguments):
    return sys.executable, machine.write("program.py", PROGRAM), *arguments


@pytest.fixture(scope="module", params=["installed", "newest"])
def first(tmp_path_factory, request):
    """A machine that has recorded the program, with one release of Triton."""
    machine = Machine(tmp_path_factory.mktemp("triton") / "a")
    if request.param == "newest":
        machine.env["PYTHONPATH"] = os.environ["CUBINET_NEWEST_SITE"]
    machine.output = machine.record(program(machine)).stdout
    machine.version = machine.json("ls", machine.archive)["parts"][0]["requires"]["triton"]
    return machine


@pytest.fixture
def server(server, first):
    shutil.copy(first.archive, server.archive)
    server.env["PYTHONPATH"] = first.env.get("PYTHONPATH", "")
    return server


# For tests of cubinet's own rules, which do not depend on Triton's release.
one_release = pytest.mark.parametrize("first", ["installed"], indirect=True)


def test_it_replays_at_other_paths_with_no_compiler(first, server):
    assert first.output.startswith("compiled\n")
    server.without_compilers().reinstall("triton", "triton")
    done = server.run(program(server), "--strict")
    assert done.stdout == first.output.replace("compiled", "hit")
    assert "cubinet:" not in done.stderr


def test_a_kernel_as_release_0_1_recorded_it_hits(first, server):
    """Its group lists the intermediate code, which that release left out."""
    files = {name.removeprefix("triton/"): data for name, data in first.extracted().items()}
    kept = sorted(name for name in files if name.endswith((".json", ".cubin")))
    kept.sort(key=lambda name: "__grp__" not in name)
    data, blobs = b"", []
    for name in kept:
        blobs.append((0, len(data), len(files[name]), ""))
        data += files[name]
    listed = [(name, [blob], False, "__grp__" in name) for blob, name in enumerate(kept)]
    part, entry = ("triton", "TRITON_CACHE_DIR", [], []), (0, "kernel", "scale", [], "", listed)
    server.archive.write_bytes(recording(part, [entry], blobs, data))
    assert server.run(program(server)).stdout == first.output.replace("compiled", "hit")


def test_all_tuning_is_replayed(first, server):
    tuned = sys.executable, server.write("tuned.py", TUNED)
    recorded = server.record(tuned).stdout
    assert recorded.count("timed") == 9
    assert server.run(tuned, "--strict").stdout == "{'BLOCK': 64} True\n" * 3
    _, misses = server.misses(tuned, env={"TRITON_CACHE_AUTOTUNING": 0})
    assert [(miss["kind"], miss["reason"]) for miss in misses] == [
        ("tuning", "its cache of tuning is off")
    ]


def test_a_kernel_that_is_compiled_again_is_a_miss(server):
    _, (miss,) = server.misses(program(server), env={"TRITON_ALWAYS_COMPILE": 1})
    assert miss["reason"] == "it was recorded, but has been written again"


@one_release
def test_a_cache_that_the_command_moves_is_a_miss(server):
    moved = "env", f"TRITON_CACHE_DIR={server.home}/own", *program(server)
    assert "the command moved its cache" in server.run(moved).stderr


@one_release
def test_a_checkout_that_hides_the_package_does_not_get_its_parts(server):
    server.reinstall("triton", "triton")
    (server.home / "site/triton").rename(server.home / "triton")
    del server.env["PYTHONPATH"]
    output, misses = server.misses(program(server))
    assert output.startswith("compiled") and misses[0]["kernel"] == f"{server.home}/triton"


@one_release
def test_it_does_not_matter_whether_inductor_has_chosen_its_ptxas_first(server):
    choose = "import torch._inductor.runtime.compile_tasks as tasks; tasks._set_triton_ptxas_path()"
    script = server.write(
        "chosen.py", PROGRAM.replace("import hashlib, sys", f"import hashlib, sys; {choose}")
    )
    assert server.run([sys.executable, script], "--strict").stdout.startswith("hit\n")


@one_release
def test_listings_name_the_jit_and_its_kernels(first):
    assert first.kernels() == {("triton", "kernel", "scale"): 1, ("triton", "launcher", "host"): 1}
    for words in (["ls"], ["report", "--markdown"]):
        text = first.cubinet(*words, first.archive).stdout
        assert f"triton {first.version}" in text and "scale" in text and "__grp__" not in text


def test_the_cache_is_kept_whole(first):
    suffixes = {name.rpartition(".")[2] for name in first.extracted()}
    assert suffixes >= {"ttir", "ptx", "cubin", "json", "so"}


@pytest.mark.parametrize(
    "arguments, reason",
    [
        (("fp16", 4, 128), "argument p (ptr<f16>, recorded as ptr<f32>)"),
        (("fp32", 8, 128), "num_warps (8, recorded as 4)"),
        (("fp32", 4, 256), "its source or its constants"),
    ],
)
def test_a_miss_says_what_differs(server, arguments, reason):
    _, (miss,) = server.misses(program(server, *arguments))
    assert (miss["jit"], miss["kernel"]) == ("triton", "scale")
    assert miss["reason"].endswith(reason)


@one_release
def test_a_changed_package_skips_its_parts_and_no_others(first, server):
    server.record_folder("echo x >a", "--base", server.archive)
    metadata = server.reinstall("triton", "triton")
    listing = "--python", sys.executable
    assert server.in_folder("ls $TRITON_CACHE_DIR", *listing).stdout != ""

    # Another installer orders its record in another way.
    record = (metadata / "RECORD").read_text().splitlines()
    (metadata / "RECORD").write_text("\r\n".join(reversed(record)))
    assert server.in_folder("true", *listing).stderr == ""

    (metadata / "RECORD").write_text("\n".join(record).replace("sha256=A", "sha256=B"))
    assert f"another build of {first.version}" in server.in_folder("true", *listing).stderr

    text = (metadata / "METADATA").read_text()
    (metadata / "METADATA").write_text(text.replace(f"Version: {first.version}", "Version: 99"))
    done = server.in_folder("ls . $TRITON_CACHE_DIR/../triton/* 2>&- || true", *listing)
    assert f"recorded with triton {first.version}, but this machine has triton 99" in done.stderr
    assert done.stdout == ".:\na\n"


@one_release
def test_a_package_that_appears_earlier_on_the_path_is_noticed(server):
    options = "--python", sys.executable
    server.env["PYTHONPATH"] = server.write("site/other.py", "").parent
    server.run(["true"], *options)
    server.write("site/triton/__init__.py", "__version__ = '4.0.0'")
    assert "this machine has triton 4.0.0" in server.run(["true"], *options, status=1).stderr


@pytest.mark.parametrize(
    "start",
    ["#!{0}\n", "#!/usr/bin/env {0}\n", "#!/bin/sh\n'''exec' \"{0}\" \"$0\" \"$@\"\n' '''\n"],
)
@one_release
def test_a_scripts_own_python_is_the_one_that_is_asked(server, start):
    script = server.write("serve", start.format(sys.executable))
    script.chmod(0o755)
    assert server.run(["nice", script]).stderr == ""
    refusal = server.run(["true"], status=1).stderr
    assert "this machine has no triton" in refusal and "name it with --python" in refusal


@one_release
def test_a_recording_whose_python_was_not_found_warns_and_still_replays(recorder, server):
    done = recorder.record(shell(" ".join(map(str, program(recorder)))))
    assert "Name the command's Python with --python" in done.stderr
    assert server.run(program(server), "--strict").stdout.startswith("hit")


@one_release
def test_doctor_takes_the_python(server):
    assert (
        "fits: triton"
        in server.cubinet("doctor", server.archive, "--python", sys.executable).stdout
    )


@one_release
def test_what_a_killed_compile_left_is_compiled_again(server):
    kill = "triton.runtime.cache.FileCacheManager.put_group = lambda *_: os.kill(os.getpid(), 9)"
    killed = server.write(
        "killed.py", PROGRAM.replace("import triton\n", f"import os, triton; {kill}\n")
    )
    server.record(shell(f"{sys.executable} {killed} || true"), "--python", sys.executable)
    assert server.misses(program(server))[0].startswith("compiled")
