"""A compiler that is absent, refuses or misbehaves."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import CUBINET, NVCC, SCALE, is_running, kernel, wait_until


def test_no_nvcc(project):
    message = project.refused("--nvcc", "/none/nvcc")
    assert "nvcc was not found at /none/nvcc" in message and "12.0 or later" in message
    assert "does not answer as nvcc" in project.refused("--nvcc", project.script("x", "echo hi"))
    old = project.script("old", "echo 'release 11.8, V11.8.89'")
    assert "is CUDA 11.8.89; cubinet needs 12.0" in project.refused("--nvcc", old)


def test_nvcc_through_a_link(project):
    (project.root / "nvcc").symlink_to(NVCC)
    project.build("--nvcc", "./nvcc")
    assert project.misses() == []


def test_a_bad_toolchain_gives_one_error_before_any_compile(project):
    nvcc = project.wrap_nvcc()
    assert "host compiler 'none' was not found" in project.refused("--host-compiler", "none")
    future = project.script("cc", 'exec gcc -U__GNUC__ -D__GNUC__=99 "$@"')
    message = project.refused("--host-compiler", future)
    assert "unsupported GNU version" in message and "--host-compiler" in message
    message = project.refused("--targets", "sm_90,sm_990")
    assert "cannot build for sm_990" in message and "Unsupported gpu architecture" in message
    assert message.count("cubinet:") == 1
    project.manifest(flags=["--no-such-flag"])
    assert "Unknown option '--no-such-flag'" in project.refused()
    assert nvcc.runs("ptx") == 0


def test_a_target_newer_than_the_toolkit_names_the_version(project):
    project.wrap_nvcc().on(
        "other",
        """case "$*" in
  --version) echo 'release 12.4, V12.4.131'; exit;;
  *sm_100f*) echo "nvcc fatal : Unsupported gpu architecture 'sm_100f'"; exit 1;;
esac""",
    )
    assert "sm_100f needs CUDA 12.9 or later" in project.refused("--targets", "sm_100f")


def test_one_bad_variant_is_named_and_can_be_reproduced(project):
    project.write("scale.cu", SCALE.replace("{", '{ static_assert(K % 3, "thirds");'))
    project.manifest(kernel([1], implementation="it's"))
    project.build()
    project.manifest(kernel([1, 2, 3], implementation="it's"))
    message = project.refused()
    assert re.search(r"scale/it's\[k=3\] failed for sm_90 with CUDA \d+\.\d+", message)
    assert f'{project.root}/scale.cu(1): error: static assertion failed with "thirds"' in message
    [command] = re.findall(r"To reproduce: (.*)", message)
    env = project.env | {"PATH": f"{Path(CUBINET).parent}:{os.environ['PATH']}"}
    again = subprocess.run(command, shell=True, cwd=project.root, env=env, capture_output=True)
    assert again.returncode == 1 and b"thirds" in again.stderr


def test_keep_going_builds_and_caches_the_rest(project):
    project.write("scale.cu", SCALE.replace("{", "{ static_assert(K % 3);"))
    project.manifest(kernel([2, 3, 4, 6]))
    result = project.build("--keep-going", status=1)
    assert [result[key] for key in ("artifacts", "compiled", "cached", "failed")] == [4, 2, 0, 2]
    assert [failure["params"]["k"] for failure in result["failures"]] == [3, 6]
    assert not project.archive.exists()
    project.manifest(kernel([2, 4]))
    assert project.misses() == []


def test_a_broken_source_is_reported_once(project):
    nvcc = project.wrap_nvcc()
    project.write("scale.cu", "not C++")
    project.manifest(kernel(range(40)))
    message = project.refused("--keep-going", "-j1")
    assert "and 39 more failed" in message and message.count("To reproduce") == 1
    assert nvcc.runs("ptx") == 2


def test_a_variant_that_ptxas_refuses(project):
    project.write("scale.cu", SCALE.replace("{", '{ if (K == 3) asm volatile("nonsense;");'))
    result = project.build("--keep-going", status=1)
    assert (result["compiled"], [f["params"] for f in result["failures"]]) == (1, [{"k": 3}])


def test_an_entry_that_is_no_kernel(project):
    project.write("scale.cu", SCALE.replace("__global__", "__device__"))
    project.manifest(kernel([2]))
    assert "scale<2>, is not a __global__ function" in project.refused()


@pytest.mark.parametrize(
    ("step", "shell", "expected"),
    [
        ("ptx", "kill -9 $$", "killed, probably for lack of memory"),
        (
            "ptx",
            "echo \"nvcc error : 'cicc' died due to signal 9 (Kill signal)\"; exit 9",
            "killed",
        ),
        ("ptx", "echo 'LLVM ERROR: out of memory'; exit 1", "ran out of memory"),
        ("ptx", "kill -SEGV $$", "the compiler crashed"),
        ("ptx", "exit 0", "reported success, but its output is empty"),
        ("ptx", '$NVCC "$@"; truncate -s -20 $out; exit 0', "not a whole PTX module"),
        ("ptx", '$NVCC "$@"; rm batch.d; exit 0', "its output is empty"),
        ("ptx", 'set -- "$@" -G', "added debug information unasked"),
        ("cubin", ": >$out; exit 0", "reported success, but its output is empty"),
        ("cubin", '$NVCC "$@"; truncate -s -20 $out; exit 0', "not a whole cubin"),
        ("cubin", '$NVCC "$@"; exit 139', "the compiler crashed"),
        ("cubin", "printf '\\377\\0'; exit 1", "it does not compile"),
    ],
)
def test_misbehaviour_is_named_and_not_cached(project, step, shell, expected):
    project.manifest(kernel([2]))
    nvcc = project.wrap_nvcc()
    nvcc.on(step, shell)
    message = project.refused(errors="replace")
    assert "scale[k=2] failed for sm_90" in message and expected in message
    assert len(project.misses()) == 1


def test_a_hung_compiler_is_stopped_with_its_children(project):
    project.manifest(kernel([2]))
    nvcc = project.wrap_nvcc()
    nvcc.on("ptx", "sleep 600 & echo $! >$HOOKS/pid; wait")
    assert "the compiler hung" in project.refused("--timeout", "5")
    wait_until(lambda: not is_running(int((nvcc.hooks / "pid").read_text())))


def test_a_batch_too_large_for_memory_is_split(project):
    expected = project.built()
    nvcc = project.wrap_nvcc()
    nvcc.on("ptx", "[ $(grep -c 'void.*scale<' cubinet_batch.cu) -lt 2 ] || kill -9 $$")
    assert project.built() == expected


def test_failures_show_when_the_parent_ignores_sigchld(project):
    project.wrap_nvcc().on("cubin", '$NVCC "$@"; exit 1')
    message = project.refused(preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert "it does not compile" in message


def test_an_output_that_would_lose_work_is_refused_before_compiling(project):
    nvcc = project.wrap_nvcc()
    for output in ("m.json", "./scale.cu", "."):
        project.run("build", "m.json", "-o", output, status=2)
        project.run("lock", "m.json", "-o", output, status=2)
    project.run("build", "m.json", "-o", "a", "--lock", "./a", status=2)
    for output in ("scale.cu/a", "n" * 300, "/proc/a"):
        assert "cannot write" in project.run("build", "m.json", "-o", output, status=1).stderr
        assert "cannot write" in project.refused("--lock", output)
    assert nvcc.runs("ptx") == 0
    assert (project.root / "scale.cu").read_text() == SCALE
