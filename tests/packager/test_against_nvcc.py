"""Whatever its siblings and flags, a variant has the machine code of a plain nvcc run.

A case is one random variant under random flags. ci/differential runs many more of them.
"""

import random
import subprocess

import pytest
from harness import NVCC, kernel, sections
from seeding import seeds

VARIANTS = 10
SEED_WITH_ASSERT_AND_PRINTF = 100018

# Each is a way in which one kernel could leave a trace in another: a declaration, and its use.
STAGING = "__device__ int* staging() { __shared__ int words[64]; return words; }"
CALLEES = (
    "__device__ int doubled(int x) { return 2 * x; }\n"
    + "__device__ int negated(int x) { return -x; }"
)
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
    ("", "{ extern __shared__ __align__(16 << K % 7) char varied[]; x += varied[x]; }"),
    ("", "{ extern __shared__ __align__(64) char twice[]; x += twice[x]; }"),
    ("", "{ extern __shared__ __align__(64) char twice[]; twice[x] = K; }"),
    (CALLEES, "x += (x & 1 ? doubled : negated)(x);"),
    (
        CALLEES + "\n__device__ int (*const callees[])(int) = {doubled, negated};",
        "x += callees[x](x);",
    ),
    ("struct Base { __device__ virtual int f(int x) { return x + 1; } };", "x += Base().f(x);"),
    ("__device__ inline int mixed(int x, int y) { return x * y + (x >> y); }", "x += mixed(x, K);"),
    ("", "x += __int_as_float(x) * 1.5f + __int_as_float(p[2]) / __int_as_float(p[3]);"),
    ("", "x += sqrtf(x) + pow(1.5, x);"),
    ("", "x += (long long)x * K / p[4];"),
    ("", "x += __shfl_xor_sync(~0u, x, K % 32);"),
    ("", "*(int**)p = (int*)malloc(x);"),
]

# One is taken from each of a few groups.
OPTIONS = [
    ["--use_fast_math", "-fmad=false", "--prec-div false", "-ftz=true"],
    ["-maxrregcount=32", "--maxrregcount 40"],
    ["-Xptxas -O1", "-Xptxas=-O2,-dlcm=cg", "--ptxas-options=-O0"],
    ["-std=c++17", "--std c++20"],
    ["-w", "--diag-suppress=1886"],
    ["--restrict", "--extra-device-vectorization", "-O3", "-lineinfo"],
    ["-UNDEBUG", "-U NDEBUG"],
]
MACROS = [
    *[
        "-DA",
        "-DA=2",
        "-D A=3",
        "-D=B=4",
        "-DA=5,B=6",
        "--define-macro=B=7",
        "--define-macro A,B=8",
    ],
    *["-UA", "-U B", "-UA,B", "--undefine-macro=A", r"-DL=1\,2", r"-DL=3\,4,A=9", "-UL"],
    *["-Xcompiler -DB=10", "-Xcompiler=-UA", "-DA=(1+2)", '-DS="a,b"', r"-DS=\"abcd\""],
]
# Each macro shows in the code.
USE_MACROS = """
#ifdef A
x += A * p[5];
#endif
#ifdef B
x ^= B * p[6];
#endif
#ifdef L
x += max(L) * p[7];
#endif
#ifdef S
x += sizeof(S) * p[8];
#endif"""


def source(uses, variants):
    """A source with what these variants use. Each statement keeps its line, for assert's sake."""
    needed = {text for (text, _), users in uses if users & variants}
    declared = [line for text, _ in FEATURES if text in needed for line in text.splitlines()]
    lines = [*dict.fromkeys(declared), '#line 1 "scale.cu"']
    lines.append("template <int K> __global__ void scale(int* p) { int x = *p;")
    for (_, statement), users in uses:
        condition = " || ".join(f"K == {k}" for k in users)
        lines.append(f"if constexpr ({condition}) {statement}" if users & variants else "")
    return "\n".join([*lines, USE_MACROS, "*p = x; }\n"])


def code_of(cubin, symbol):
    """The machine code and the size of shared memory."""
    found = sections(cubin)
    return found[f".text.{symbol}"], found.get(f".nv.shared.{symbol}")


def solo_cubin(project, text, target, flags):
    project.write("solo.cu", text)
    words = [word for flag in flags for word in flag.split()]
    command = [NVCC, "-cubin", f"-arch={target}", "-DNDEBUG", *words, "solo.cu"]
    subprocess.run(command, cwd=project.root, check=True, capture_output=True)
    return (project.root / "solo.cubin").read_bytes()


@pytest.mark.parametrize("seed", [*seeds(VARIANTS), SEED_WITH_ASSERT_AND_PRINTF])
def test_a_variant_has_the_code_of_its_solo_build(project, seed):
    generator = random.Random(seed)
    target = ["sm_90a", "sm_80", "sm_100a"][seed % 3]
    flags = [generator.choice(group) for group in generator.sample(OPTIONS, 3)]
    flags += generator.choices(MACROS, k=4)
    generator.shuffle(flags)
    uses = [
        (feature, set(generator.choices(range(VARIANTS), k=2)))
        for feature in generator.sample(FEATURES, 14)
    ]
    project.write("scale.cu", source(uses, set(range(VARIANTS))))
    common = generator.randrange(len(flags))

    def build(variants, *words):
        entry = kernel(variants, flags=flags[common:])
        project.manifest(entry, targets=[target], flags=flags[:common])
        project.build("-j1", *words)
        return {artifact["params"]["k"]: artifact for artifact in project.extracted()}

    together = build(range(VARIANTS))
    for k, artifact in together.items():
        solo = source(uses, {k}) + f"auto* keep = scale<{k}>;"
        expected = code_of(solo_cubin(project, solo, target, flags), artifact["symbol"])
        same = code_of(artifact["code"], artifact["symbol"]) == expected
        assert same, f"{target} {flags}\n{solo}"

    # Every byte is the same beside other siblings, as the cache assumes.
    some = generator.sample(range(VARIANTS), 3)
    assert build(some, "--cache-dir", project.home / "other") == {k: together[k] for k in some}
