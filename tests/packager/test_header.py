"""Argument types, and the C++ launchers that are written from them."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import CUBINET, REPOSITORY, Project, kernel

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


def test_only_an_earlier_header_is_replaced(built):
    built.run("header", built.archive, "-o", "launchers.hpp")
    assert "is not a header" in built.run("header", built.archive, "-o", "k.cu", status=2).stderr
    assert (
        "not a namespace"
        in built.run("header", built.archive, "-o", "h", "--namespace=a b", status=2).stderr
    )
