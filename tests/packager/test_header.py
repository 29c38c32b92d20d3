"""Argument types, and the C++ launchers that are written from them."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import CUBINET, NVCC, REPOSITORY, Project, kernel

TYPES = """
namespace lib { template <int N> struct Params { int values[N]; }; }
namespace lib { enum class Mode : short { a, b }; }
struct Other { int values[2]; };
"""
SOURCE = (
    TYPES
    + """#include <cuda.h>
#include <cuda_fp16.h>
extern "C" __global__ void plain(float a, const float* __restrict__ x, size_t n, bool on) {}
template <class T> __global__ void typed(T* p, T value) {}
__global__ void classes(lib::Params<2> p, lib::Mode m, const Other* const* o, half* h,
                        const __grid_constant__ CUtensorMap map, void (*f)()) {}
template <class T, int N> struct Nest { using type = typename Nest<Nest<T, -N>, N - 1>::type; };
template <class T> struct Nest<T, 0> { using type = T; };
class Owner { struct Hidden { char c; }; public: using Shown = Hidden; };
template <class T> struct Outer { struct Inner { int i; }; };
__global__ void awkward(Outer<Nest<int, 30>::type>::Inner, Owner::Shown) {}
__global__ void none() {}
"""
)
PROGRAM = (
    TYPES
    + """#include <iostream>
#include "launchers.hpp"
#include "support/stand_in.hpp"
struct __half;
struct Dim3 { unsigned x, y, z; };
int main() {
  const cubinet::Set archive("out.cubinet");
  const set::plain plain(archive, 0);
  const set::typed typed(archive, 0, true, 7, set::typed::Type::int_);
  const set::classes classes(archive, 0);
  float* floats = nullptr; int* ints = nullptr; const int* fixed = nullptr;
  __half* halves = nullptr;
  Other** others = nullptr; void (*function)() = nullptr;
  lib::Params<2> params{}; cubinet::EncodedTensorMap map{};
  (void)fixed;
  BODY
}
"""
)
RIGHT = """
  plain({Dim3{2, 3, 1}, {32, 2}, 64}, 1, floats, 5, true);
  typed({{4, 5}}, ints, 'a');
  classes({1, 1}, params, lib::Mode::b, others, halves, map, function);
  const cubinet_launch_config config = cubinet::LaunchShape{1, 1};
  set::delete__a__b_(archive, 0)(config);
  for (const auto& launch : stand_in::control().take_launches()) {
    std::cout << launch.grid[1] << ' ' << launch.block[0] << ' ' << launch.shared_memory;
    if (const auto& given = launch.arguments; given.size() == 4)
      std::cout << ' ' << *(float*)given[0].data() << ' ' << *(size_t*)given[2].data();
    std::cout << '\\n';
  }
  try { typed({1}, floats, 1.5); }
  catch (const cubinet::Error& error) { std::cout << error.what() << '\\n'; }
  try { typed({-1}, ints, 1); }
  catch (const cubinet::Error& error) { std::cout << error.what() << '\\n'; }
"""
WRONG = [
    "plain({1, 1}, 5, floats, 1.0F, true);",
    "plain({1, 1}, 1.0F, ints, 5, true);",
    "plain({1, 1}, 1.0F, floats, 5, floats);",
    "plain({1, 1}, 1.0F, floats, 5);",
    "typed({1}, fixed, 1);",
    "classes({1, 1}, Other{}, lib::Mode::b, others, halves, map, function);",
    "classes({1, 1}, lib::Params<3>{}, lib::Mode::b, others, halves, map, function);",
    "classes({1, 1}, params, short{1}, others, halves, map, function);",
    "classes({1, 1}, params, lib::Mode::b, others, floats, map, function);",
]
COMPILER = [
    "g++",
    "-std=c++17",
    "-Wall",
    "-Wextra",
    "-Werror",
    f"-I{REPOSITORY}/runtime/include",
    f"-I{REPOSITORY}/tests",
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("typed"))
    project.write("k.cu", SOURCE)
    entries = [
        {"name": name, "source": "k.cu", "entry": name} for name in ("plain", "classes", "awkward")
    ]
    matrix = {"type": ["float", "int"], "n": [7], "fast": [True]}
    entries.append(
        {
            "name": "typed",
            "source": "k.cu",
            "entry": "typed<{type}>",
            "matrix": matrix,
            "constants": {"threads": 96},
        }
    )
    entries.append({"name": 'delete "a\\ b"', "source": "k.cu", "entry": "&none"})
    project.manifest(*entries)
    project.build()
    project.run("header", project.archive, "-o", "launchers.hpp")
    return project


def test_types_come_from_the_compiler(built):
    assert [artifact["argument_types"] for artifact in built.artifacts()] == [
        ["Outer<...>::Inner", "Owner::Hidden"],
        [
            "lib::Params<2>",
            "enum lib::Mode",
            "const Other* const*",
            "__half*",
            "CUtensorMap_st",
            "void (*)()",
        ],
        [],
        ["float", "const float*", "unsigned long", "bool"],
        ["float*", "float"],
        ["int*", "int"],
    ]


def test_a_source_older_than_cpp14_builds_without_types(project):
    project.manifest(kernel([2]), flags=["-std=c++11"])
    project.build()
    assert project.artifacts()[0]["argument_types"] is None


def test_a_launch_converts_its_arguments(built):
    built.write("right.cpp", PROGRAM.replace("BODY", RIGHT))
    loader = Path(CUBINET).parents[1] / "lib/libcubinet.a"
    subprocess.run([*COMPILER, "right.cpp", loader, "-o", "right"], cwd=built.root, check=True)
    driver = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}
    lines = subprocess.check_output(["./right"], cwd=built.root, env=driver, text=True).splitlines()
    assert lines[:4] == ["3 32 64 1 5", "5 96 0", "1 1 0", "1 1 0"]
    assert "takes (int*/8, int/4)" in lines[4] and "the extent -1" in lines[5]


def test_mistakes_do_not_compile(built):
    built.write("wrong.cpp", PROGRAM.replace("BODY", "\n".join(WRONG)))
    done = subprocess.run(
        [*COMPILER, "-fsyntax-only", "wrong.cpp"], cwd=built.root, capture_output=True, text=True
    )
    assert done.stderr.count("static assertion failed: the arguments do not fit") == len(WRONG)


def test_an_archive_of_the_first_release_gets_launchers_that_check_sizes(project):
    old = REPOSITORY / "tests/fixtures/format-1.cubinet"
    project.run("header", old, "-o", "old.hpp", "--namespace", "my::kernels")
    text = (project.root / "old.hpp").read_text()
    assert "namespace my::kernels {" in text and "Value<::cubinet::typed::Any, 8>" in text
    project.write("old.cpp", '#include "old.hpp"\n')
    subprocess.run([*COMPILER, "-fsyntax-only", "old.cpp"], cwd=project.root, check=True)


def test_the_launchers_of_imported_code_convert_its_numbers(project):
    project.write(
        "k.cu",
        """template <int N, int M> struct Box { int n; };
__global__ void named(float a, Box<1, 2> box, const float* x, unsigned long n) {}
extern "C" __global__ void plain(double a, int n) {}""",
    )
    subprocess.run([NVCC, "-ptx", "-arch=sm_90", "k.cu"], cwd=project.root, check=True)
    project.run("import", "k.ptx", "-o", project.archive)
    project.run("header", project.archive, "-o", "k.hpp")
    text = (project.root / "k.hpp").read_text().replace("::cubinet::typed::", "")
    assert "void(float, Value<Any, 4>, Value<Any, 8>, unsigned long)" in text
    assert "void(double, Value<Any, 4>)" in text


def test_only_an_earlier_header_is_replaced(built):
    built.run("header", built.archive, "-o", "launchers.hpp")
    assert "is not a header" in built.run("header", built.archive, "-o", "k.cu", status=2).stderr
    assert (
        "not a namespace"
        in built.run("header", built.archive, "-o", "h", "--namespace=a b", status=2).stderr
    )


FIELDS = """
struct Inner { float x[2]; };
struct Params { int count; Inner inner; const char* text; };
"""
NAMES = (
    FIELDS
    + """__global__ void one(int n, unsigned mask, float scale) {}
__global__ void two(Params p) {}
"""
)
NAMING = """#include <cmath>
#include <iostream>
#define FAST SLOW
#include "names.hpp"
#include "support/stand_in.hpp"
namespace same {
"""
NAMING += (
    FIELDS
    + """}
namespace flat { struct Params { unsigned count; float x, y; int padding; size_t text; }; }
namespace raw { struct Params { char bytes[24]; }; }
namespace swapped { struct Params { float x[2]; int count; const char* text; }; }
namespace wider { struct Params { long count; float y; const char* text; }; }
int main() {
  const cubinet::Set archive("out.cubinet");
  const set::one one(archive, 0, set::one::Mode::NAN_);
  const set::two two(archive, 0);
  BODY
}
"""
)


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("names"))
    project.write("k.cu", NAMES)
    one, two = ({"name": name, "source": "k.cu", "entry": name} for name in ("one", "two"))
    project.manifest(
        one | {"matrix": {"mode": ["FAST", "NAN", "SLOW", "a-b", "a_b"]}},
        two,
        one | {"name": "gemm", "implementation": "fast"},
        two | {"name": "gemm_fast"},
    )
    project.build()
    project.warnings = project.run("header", project.archive, "-o", "names.hpp").stderr
    return project


def test_a_name_that_could_mean_two_things_means_neither(named):
    text = (named.root / "names.hpp").read_text()
    assert not re.search(r"struct gemm_fast :|[{,] a_b[, ]", text)
    given = dict(re.findall(r"'(.*)' is (\w+) in the header", named.warnings))
    assert set(given) == {"gemm/fast", "gemm_fast", "a-b", "a_b"}
    assert (
        '"gemm", {}, "fast"' in text.partition(f"struct {given['gemm/fast']} :")[2].split("};")[0]
    )


def test_macros_do_not_change_names_and_numbers_are_not_cut(named):
    body = """
  std::cout << one.info().params[0].value << std::isnan(NAN) << '\\n';
  two({1, 1}, same::Params{}), two({1, 1}, flat::Params{}), two({1, 1}, raw::Params{});
  const auto tried = [&](auto... given) {
    try { one({1, 1}, given...); std::cout << '+'; }
    catch (const cubinet::Error&) { std::cout << '-'; }
  };
  tried(size_t{5}, ~0, 1e30), tried(-5LL, 4294967295LL, HUGE_VAL), tried('a', true, 1);
  tried((1LL << 32) + 5, 0, 0), tried(1U << 31, 0, 0), tried(0, -(1LL << 32), 0), tried(0, 0, 1e39);
"""
    named.write("names.cpp", NAMING.replace("BODY", body))
    loader = Path(CUBINET).parents[1] / "lib/libcubinet.a"
    subprocess.run([*COMPILER, "names.cpp", loader, "-o", "names"], cwd=named.root, check=True)
    driver = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}
    printed = subprocess.check_output(["./names"], cwd=named.root, env=driver, text=True)
    assert printed == "NAN1\n+++----"


def test_a_struct_of_the_same_name_with_other_fields_does_not_compile(named):
    body = "two({1, 1}, swapped::Params{}); two({1, 1}, wider::Params{});"
    named.write("fields.cpp", NAMING.replace("BODY", body))
    done = subprocess.run(
        [*COMPILER, "-fsyntax-only", "fields.cpp"], cwd=named.root, capture_output=True, text=True
    )
    assert done.stderr.count("static assertion failed: the arguments do not fit") == 2
