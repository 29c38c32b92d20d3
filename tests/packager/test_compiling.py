"""What goes into a compile, and what the archive records about the result."""

import os
import pty
import re
import resource
import subprocess
from pathlib import Path

import pytest
from harness import NVCC, SCALE, Project, kernel, limit

SPILLING = """
template <int K> __global__ void __launch_bounds__(1024, 2) scale(float* p) {
  float v[K];
#pragma unroll
  for (int i = 0; i < K; ++i) v[i] = ((volatile float*)p)[i];
#pragma unroll
  for (int i = 0; i < K; ++i) ((volatile float*)p)[i] = v[K - 1 - i];
}"""


def test_profiles(project):
    project.write(
        "scale.cu",
        """#include <cassert>
#ifdef NDEBUG
constexpr int release = 1;
#else
constexpr int release = 0;
#endif
template <int K> __global__ void scale(int* p) { assert(*p != K); }""",
    )
    project.manifest(kernel([2], constants={"release": "release"}))
    for profile, debug in [("release", False), ("debug", True)]:
        project.build("--profile", profile)
        [artifact] = project.extracted()
        assert (artifact["profile"], artifact["constants"]["release"]) == (profile, not debug)
        for mark in (b"__assertfail", b".debug_line", b"-O 0"):
            assert (mark in artifact["code"]) == debug, mark


@pytest.mark.parametrize("flag", ["-G", "--device-debug", "-Xptxas -g", "--ptxas-options=-O1,-g"])
def test_debug_code_is_refused_in_a_release(project, flag):
    project.manifest(flags=[flag])
    assert "--profile debug" in project.refused()


@pytest.mark.parametrize(("flag", "profile"), [("-G", "debug"), ("-lineinfo", "release")])
def test_debug_information_is_the_same_anywhere(tmp_path, flag, profile):
    archives = set()
    for name in ("here", "some where/élse"):
        project = Project(tmp_path, name)
        project.write("scale.cu", f"#include <cassert>\nnamespace {{ {SCALE} }}")
        # atomicAdd has internal linkage and is inlined, so only debug information names it.
        project.write("add.cu", "__global__ void add(int* p) { atomicAdd(p, 1); }")
        add = {"name": "sum", "source": "add.cu", "entry": "add"}
        project.manifest(kernel([2]), add, flags=[flag])
        archives.add(project.clean("--profile", profile))
        assert b"scale.cu" in project.extracted()[0]["code"]
    assert len(archives) == 1


def test_the_environment_and_options_change_no_byte(project):
    project.manifest(kernel(range(2, 11)))
    expected = project.built("-j1")
    project.write("bad/cuda_runtime.h", "#error")
    project.write("bad/unused.h", "#error")
    bad = str(project.root / "bad")
    env = {"NVCC_PREPEND_FLAGS": f" -ccbin={bad} -t 4", "NVCC_APPEND_FLAGS": "-w"}
    env |= dict.fromkeys(["INCLUDES", "SYSTEM_INCLUDES"], f"-I{bad}")
    env |= dict.fromkeys(["CPATH", "CPLUS_INCLUDE_PATH", "NVCC_CCBIN", "GCC_EXEC_PREFIX"], bad)
    assert project.clean("-j3", "--verbose", env=env | {"LANG": "de_DE.UTF-8"}) == expected


@pytest.mark.parametrize("name", ["NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "PTXAS_FLAGS"])
def test_flags_in_the_environment_are_not_dropped(project, name):
    assert f"{name} holds -DFAST, " in project.refused(env={name: "-ccbin gcc -DFAST=1"})


@pytest.mark.parametrize("name", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_headers_of_a_search_variable_are_not_passed_over(project, name):
    query = "#if __has_include(<tuning.h>)\n#include <tuning.h>\n#else\n#define TILE 1\n#endif\n"
    project.write("scale.cu", query + SCALE)
    project.manifest(kernel([2], constants={"tile": "TILE"}))
    folder = project.write("site/tuning.h", "#define TILE 2").parent
    env = {name: f"/usr/include:{folder}" if name == "CPATH" else str(folder)}
    project.build()
    assert f"nvcc would take tuning.h from {folder}" in project.refused(env=env)
    for words in ("--pass-env", name), ("--external-include-dir", folder):
        project.build(*words, env=env)
        assert project.constants("tile") == [2]
    (folder / "tuning.h").rename(folder / "stdlib.h")  # which only the toolkit's headers include
    assert "would take stdlib.h" in project.refused(env=env)


@pytest.mark.parametrize("profile", ["release", "debug"])
def test_odd_text_works_and_is_never_run(tmp_path, profile):
    odd = "a b,é$HOME`touch ran`$(touch ran)'#;&:%s{}"
    project = Project(tmp_path, odd)
    project.write(f"{odd}/{odd}.h", "#define V 7")
    project.write(f"src {odd}/{odd}.cu", f'#include "{odd}.h"\n' + SCALE)
    text = f'"{odd}"'
    project.manifest(
        kernel(
            name="n" * 300 + odd,
            source=f"src {odd}/{odd}.cu",
            matrix={"k": [2], "label": [odd, "../" * 100]},
            defines={"TEXT": text},
            flags=[f"-DFLAG={text}"],
            constants={"v": "V", "text": "sizeof(TEXT)", "flag": "sizeof(FLAG)"},
        ),
        include_dirs=[odd],
    )
    project.archive = project.root / f"{odd}.cubinet"
    env = {"TMPDIR": str(project.root), "CUBINET_CACHE_DIR": str(project.root / "cache")}
    assert project.build("--profile", profile, env=env)["compiled"] == 2
    assert project.build("--profile", profile, env=env)["cached"] == 2
    size = len(odd.encode()) + 1
    for artifact in project.extracted():
        assert artifact["kernel"] == "n" * 300 + odd
        assert artifact["constants"] == {"v": 7, "text": size, "flag": size}
    files = [*(tmp_path / "extracted").iterdir(), *project.root.glob("cache/*/*/*")]
    assert all(file.is_file() and len(file.name.encode()) < 100 for file in files)
    assert not list(tmp_path.rglob("ran"))
    project.write(f"{odd}/{odd}.h", "#define V 8")
    assert len(project.misses("--profile", profile, env=env)) == 2


def test_macros_with_common_names_and_defines_by_variant(project):
    project.write("scale.cu", "#define value 5\n#define T int\n" + SCALE)
    project.manifest(
        kernel(defines={"N": "{k}", "TWICE(x)": "(2 * (x))"}, constants={"n": "TWICE(N)"})
    )
    project.build()
    assert project.constants("n") == [4, 6]


def test_constants(project):
    project.write("scale.cu", "enum class E { five = 5 };\n" + SCALE)
    expected = {"-1": -1, "1ll << 40": 1 << 40, "E::five": 5, "true": 1, "int{ 3 }": 3, "0": 0}
    project.manifest(kernel(constants={f"c{i}": text for i, text in enumerate(expected)}))
    project.build()
    assert [list(a["constants"].values()) for a in project.artifacts()] == [
        [*expected.values()]
    ] * 2
    project.manifest(kernel([2], constants={"c": "1.5"}))
    assert "deleted function" in project.refused()
    project.manifest(kernel([2], constants={"shared_memory": "-1"}))
    assert "shared_memory is negative" in project.refused()


def test_layout_and_static_shared_memory(project):
    project.write(
        "scale.cu",
        """template <int Bytes> struct Block { char bytes[Bytes]; };
template <int K> __global__ void scale(char c, int* p, Block<K + 1> block) {
  extern __shared__ char dynamic[];
  if constexpr (K > 0) {
    __shared__ char fixed[K];
    fixed[*p] = block.bytes[*p];
    __syncthreads();
    c = fixed[c];
  }
  *p = dynamic[c];
}""",
    )
    project.manifest(kernel([0, 512, 8192]), targets=["sm_80", "sm_90a", "sm_100a", "sm_120"])
    project.build()
    for artifact in project.artifacts():
        k = artifact["params"]["k"]
        assert (artifact["static_shared"], artifact["argument_sizes"]) == (k, [1, 8, k + 1]), (
            artifact
        )


def test_spills_are_reported_and_can_be_forbidden(project):
    project.write("scale.cu", SPILLING)
    project.manifest(kernel([2, 64]))
    [row] = project.build()["kernels"]
    log = subprocess.run(
        [NVCC, "-cubin", "-arch=sm_90", "-Xptxas=-v", "solo.cu"],
        cwd=project.write("solo.cu", SPILLING + "auto* keep = scale<64>;").parent,
        capture_output=True,
        text=True,
    ).stderr
    assert row["spill_bytes"] == int(re.search(r"(\d+) bytes spill stores", log)[1]) > 0
    assert row["registers"] == int(re.search(r"Used (\d+) registers", log)[1])
    project.manifest(kernel([2, 64]), forbid_spills=True)
    message = project.refused()
    assert "scale[k=64] failed" in message and "forbid_spills" in message
    assert "scale[k=2] failed" not in message


def test_the_toolkit_s_own_folder_may_be_listed(project):
    toolkit = Path(NVCC).resolve().parents[1]
    header, *_ = *toolkit.glob("include/cuda.h"), *toolkit.glob("targets/*/include/cuda.h")
    project.manifest(flags=["-I", str(header.parent), "--compiler-options", "-DUNUSED"])
    assert project.build()["compiled"] == 2
    assert project.build()["cached"] == 2


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(project):
    project.write("scale.cu", '#warning "mind this"\n' + SCALE)
    plain = project.run("build", "m.json", "-o", "a", "--cache-dir", "c")
    assert re.search(r"^\[2/2\] scale\[k=\d\] sm_90: \d+ registers", plain.stderr, re.MULTILINE)
    assert f"{project.root}/scale.cu:1:2: warning" in plain.stderr
    assert "\x1b" not in plain.stderr and "a: 2 artifacts (2 compiled, 0 cached)" in plain.stdout
    reader, terminal = pty.openpty()
    project.build(stderr=terminal)
    assert re.search(rb"\r\x1b\[K\[#+\] 2/2", os.read(reader, 1 << 16))


def test_many_jobs_with_few_file_descriptors(project):
    project.manifest(kernel(range(2, 10)))
    assert project.build("-j2", preexec_fn=limit(resource.RLIMIT_NOFILE, 32))["compiled"] == 8
