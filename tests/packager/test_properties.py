"""Seeded properties. CUBINET_TEST_SEEDS runs more seeds than the default one."""

import os
import random
import subprocess

import pytest
from harness import NVCC, kernel, sections

SEEDS = range(int(os.environ.get("CUBINET_TEST_SEEDS", "1")))

# Each is a way in which one kernel could leave a trace in another: a declaration, and its use.
STAGING = "__device__ int* staging() { __shared__ int words[64]; return words; }"
FEATURES = [
    ("__constant__ int table_a[4] = {1, 2, 3, 4};", "x += table_a[x & 3];"),
    ("__constant__ int table_b[8] = {5, 6, 7};", "x += table_b[x & 7];"),
    ("__device__ int counter;", "x += atomicAdd(&counter, K);"),
    ("__device__ int pointee; __device__ int* pointer = &pointee;", "x += *pointer;"),
    ("template <int K> __device__ int each[K + 1] = {K};", "x += each<K>[x];"),
    (
        "template <int K> __device__ __noinline__ int apart(int x) { return x * K; }",
        "x += apart<K % 2>(x);",
    ),
    (
        "static __device__ __noinline__ int common(int x, int y) { return x / y; }",
        "x += common(x, K + 2);",
    ),
    ("__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }", "x += fib(x);"),
    ("__device__ int& local() { static int value; return value; }", "x += local()++;"),
    (STAGING, "staging()[x] = K;"),
    (STAGING, "x += staging()[x];"),
    ("#include <cstdio>", 'printf("one %d", x);'),
    ("#include <cstdio>", 'printf("two %d %d", x, K);'),
    ("#include <cassert>", "assert(x != K);"),
    ("", "{ __shared__ int own[32 + K]; own[x] = x; __syncthreads(); x = own[K]; }"),
    ("", "{ extern __shared__ int dynamic[]; x += dynamic[x]; }"),
    ("", "{ extern __shared__ __align__(1024) int aligned[]; x += aligned[x]; }"),
    ("", "{ int stack[20]; for (int i = 0; i < 20; ++i) stack[i] = p[i]; x = stack[x]; }"),
    ("", "{ static const int primes[] = {2, 3, 5, 7, 11}; x += primes[x]; }"),
    ("", "x += sinf(x);"),
    ("", "for (int i = 0; i < p[1]; ++i) x = x * 3 + p[i];"),
    (
        "",
        'asm volatile("{ .reg .pred q; top%=: setp.eq.s32 q, %0, 0; @q bra top%=; }" ::"r"(x));',
    ),
]


def source(uses, variants):
    """A source with what these variants use. Each statement keeps its line, for assert's sake."""
    used = [bool(users & variants) for _, users in uses]
    needed = {feature[0] for (feature, _), wanted in zip(uses, used, strict=True) if wanted}
    lines = [text for text in dict.fromkeys(text for text, _ in FEATURES) if text in needed]
    lines += ['#line 1 "scale.cu"', "template <int K> __global__ void scale(int* p) { int x = *p;"]
    for ((_, statement), users), wanted in zip(uses, used, strict=True):
        condition = " || ".join(f"K == {k}" for k in users)
        lines.append(f"if constexpr ({condition}) {statement}" if wanted else "")
    return "\n".join([*lines, "*p = x; }\n"])


def solo_code(project, text, target):
    """The sections from one plain nvcc run."""
    project.write("solo.cu", text)
    command = [NVCC, "-cubin", f"-arch={target}", "solo.cu"]
    subprocess.run(command, cwd=project.root, check=True, capture_output=True)
    return sections((project.root / "solo.cubin").read_bytes())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sliced_variant_has_the_code_of_its_solo_build(project, seed):
    generator = random.Random(seed)
    target = ["sm_90a", "sm_80", "sm_100a"][seed % 3]
    count = len(FEATURES) // 2
    uses = [
        (feature, {i // 2, generator.randrange(2 * count)})
        for i, feature in enumerate(generator.sample(FEATURES, len(FEATURES)))
    ]
    project.write("scale.cu", source(uses, set(range(count))))
    keys = {"targets": [target], "flags": ["-UNDEBUG"]}
    project.manifest(kernel(range(count)), **keys)
    project.build("-j1")
    together = {artifact["params"]["k"]: artifact for artifact in project.extracted()}
    for k, artifact in together.items():
        text = ".text." + artifact["symbol"]
        solo = source(uses, {k}) + f"auto* keep = scale<{k}>;"
        assert sections(artifact["code"])[text] == solo_code(project, solo, target)[text], (
            solo.split()
        )

    some = generator.sample(range(count), count // 2)
    project.manifest(kernel(some), **keys)
    project.clean("-j1")
    for artifact in project.extracted():
        assert artifact == together[artifact["params"]["k"]]


@pytest.mark.parametrize(
    ("pragma", "flags"),
    [("", []), ("", ["-w"]), ("", ["--diag-suppress=1886"]), ("#pragma nv_diag_suppress 1886", [])],
)
def test_a_sibling_s_alignment_does_not_leak(project, pragma, flags):
    project.write(
        "scale.cu",
        pragma
        + """
template <int K> __global__ void scale(int* p) {
  extern __shared__ __align__(K) int words[];
  *p = words[*p];
}""",
    )
    project.manifest(kernel([32, 1024]), targets=["compute_90"], flags=flags)
    assert project.build()["compiled"] == 2
    for artifact in project.extracted():
        assert f".extern .shared .align {artifact['params']['k']} ".encode() in artifact["code"]


def test_an_artifact_holds_nothing_of_its_siblings(project):
    nvcc = project.wrap_nvcc()
    project.write(
        "scale.cu",
        """#include <cstdio>
namespace {
__constant__ int odd_table[4] = {1}, even_table[4] = {2};
template <int K> __global__ void scale(int* p) {
  if constexpr (K == 2) printf("first %d", even_table[*p]); else printf("second %d", odd_table[*p]);
}
}
__global__ void bystander() {}""",
    )
    project.build()
    assert nvcc.runs("ptx") == 1
    first, second = project.extracted()
    assert b"first" in first["code"] and b"second" in second["code"]
    for mark in (b"first", b"even_table", b"ILi2E", b"bystander", b"cubinet_entries"):
        assert mark not in second["code"]
    project.manifest(kernel([3]))
    project.clean()
    assert project.extracted() == [second]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_incremental_build_equals_a_clean_one(project, seed):
    generator = random.Random(seed)
    project.write(
        "scale.cu",
        '#include "a.h"\n'
        + "template <int K> __global__ void scale(int* p) { *p = *p * K + A + B * D; }",
    )
    project.write("low/a.h", "#include <b.h>\n#define A 0")
    project.write("low/b.h", "#define B 1")
    (project.root / "high").mkdir()
    keys = {"defines": {"D": 1}, "include_dirs": ["high", "low"]}

    def number():
        return generator.randrange(3)

    def remove_overrides():
        for name in ("a.h", "high/b.h"):
            (project.root / name).unlink(missing_ok=True)

    def evict():
        project.run("cache", "--max-size", generator.randrange(40_000))

    edits = [
        lambda: project.write("low/b.h", f"#define B {number() + 2}"),
        lambda: project.write("high/b.h", f"#define B {number() + 5}"),
        lambda: project.write("a.h", f"#define B 9\n#define A {number()}"),
        lambda: project.write("low/a.h", f"#include <b.h>\n#define A {number()}"),
        remove_overrides,
        evict,
        lambda: keys["include_dirs"].reverse(),
        lambda: keys.update(defines={"D": generator.choice([2, 3, "{k}"])}),
        lambda: keys.update(flags=generator.choice([[], ["-Xptxas=-O1"]])),
        lambda: keys.update(matrix={"k": generator.sample(range(2, 6), 2)}),
    ]
    project.manifest(kernel(**keys))
    project.build()
    for edit in generator.sample(edits, len(edits)):
        edit()
        project.manifest(kernel(**keys))
        assert project.built() == project.clean()
