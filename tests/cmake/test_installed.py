"""Projects outside the tree, built against an installed and then moved package."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/saxpy"

C_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(beside LANGUAGES C)
find_package(cubinet REQUIRED)
cubinet_add_archive({arguments})
add_executable(saxpy main.c)
target_link_libraries(saxpy PRIVATE kernels cubinet::ops)
"""
LIBRARIES = """
add_library(inner INTERFACE)
target_include_directories(inner INTERFACE "$<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}/in ner>")
target_compile_definitions(inner INTERFACE "B=sizeof(char[7])")
add_library(outer INTERFACE)
target_link_libraries(outer INTERFACE inner)
add_library(vendor INTERFACE IMPORTED)
target_include_directories(vendor INTERFACE "${CMAKE_SOURCE_DIR}/vendor")
"""
C_PROGRAM = """
#include <kernels.h>
#include <stdio.h>
int main(int count, const char** words) {
  cubinet_options options = kernels_options();
  cubinet_set* set;
  options.paths = words + 1;
  options.path_count = count - 1;
  puts(cubinet_open(&options, &set) || cubinet_start(set, 0) ? cubinet_last_error() : "started");
}
"""
OPS_PROGRAM = """
#include <cubinet_ops.h>
#include <stdio.h>
int main(void) {
  cubinet_ops* ops;
  cubinet_ops_open(NULL, &ops);
  puts(cubinet_last_error());
}
"""


def run(*words, status=0, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(words, env=environment, **options)
    assert status is None or done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", os.environ["CUBINET_BUILD"], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


class Project:
    def __init__(self, folder, prefix):
        self.source, self.built, self.prefix = folder / "my prój", folder / "my build", prefix
        self.cache = folder / "cache"
        shutil.copytree(EXAMPLE, self.source)

    def configure(self, generator="Ninja", status=0):
        settings = (
            f"-DCMAKE_PREFIX_PATH={self.prefix}",
            f"-DCUBINET_NVCC={os.environ['CUBINET_NVCC']}",
        )
        return run(
            "cmake", "-G", generator, "-S", self.source, "-B", self.built, *settings, status=status
        )

    def build(self):
        run("cmake", "--build", self.built, CUBINET_CACHE_DIR=self.cache)
        return (self.built / "saxpy").stat().st_mtime_ns

    def on_stand_in(self, *arguments):
        driver = os.environ["CUBINET_STAND_IN_DIR"]
        return run(self.built / "saxpy", *arguments, status=None, LD_LIBRARY_PATH=driver)

    def widen_blocks(self):
        (self.source / "block.cuh").write_text("constexpr int kThreads = 512;\n")

    def write_in_c(self, arguments):
        (self.source / "CMakeLists.txt").write_text(C_PROJECT.format(arguments=arguments))
        (self.source / "main.c").write_text(C_PROGRAM)


@pytest.fixture
def project(tmp_path, prefix):
    return Project(tmp_path, prefix)


def test_the_example_embeds_its_archive_and_follows_a_header(project):
    project.configure()
    linked = project.build()
    assert project.build() == linked
    needed = run("readelf", "--dynamic", project.built / "saxpy")
    assert "libc.so" in needed and not re.search("lib(cubinet|zstd|sodium)", needed)
    (project.built / "saxpy_kernels.cubinet").rename(project.source / "away")
    assert "Loaded sm_90a, with tiles of 1024" in project.on_stand_in()
    project.widen_blocks()
    project.build()
    assert "Loaded sm_90a, with tiles of 2048" in project.on_stand_in()


@pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs a GPU")
def test_the_example_computes_on_a_gpu(project):
    project.configure()
    project.build()
    assert "100000 of 100000 results are right" in run(project.built / "saxpy", PATH="")


def test_a_c_program_built_by_make_holds_the_lock(project):
    project.write_in_c("kernels MANIFEST manifest.json TARGETS sm_80 sm_90 OPTIONS -j 1")
    project.configure("Unix Makefiles")
    linked = project.build()
    assert project.build() == linked
    archive = project.built / "kernels.cubinet"
    listing = run(project.prefix / "bin/cubinet", "ls", archive)
    assert "sm_80" in listing and "sm_90" in listing and "compute_80" not in listing
    old = shutil.copy(archive, project.source)
    project.widen_blocks()
    project.build()
    assert project.on_stand_in(archive) == "started\n"
    assert "stale" in project.on_stand_in(old)


def test_folders_and_macros_come_from_arguments_and_linked_targets(project):
    project.write_in_c(
        "kernels MANIFEST manifest.json TARGETS sm_90 EMBED STATIC INCLUDE_DIRS own "
        'EXTERNAL_INCLUDE_DIRS gone DEFINES "A=(2 > 1, 1)" "$<$<BOOL:0>:B=0>" LIBRARIES '
        "outer vendor"
    )
    lists = project.source / "CMakeLists.txt"
    lists.write_text(
        lists.read_text()
        .replace("cubinet_add", LIBRARIES + "cubinet_add")
        .replace(" cubinet::ops", "")
    )
    for folder, value in ("own", 2), ("in ner", 3), ("vendor", 5):
        (project.source / folder).mkdir()
        (project.source / folder / f"{value}.h").write_text(f"#define V{value} {value}\n")
    header = "".join(f"#include <{value}.h>\n" for value in (2, 3, 5))
    (project.source / "block.cuh").write_text(
        header + "constexpr int kThreads = A * B * V2 * V3 * V5;\n"
    )
    project.configure()
    project.build()
    listing = run(project.prefix / "bin/cubinet", "ls", "--json", project.built / "kernels.cubinet")
    assert json.loads(listing)["artifacts"][0]["constants"]["threads"] == 210
    assert project.on_stand_in() == "started\n"
    for name, locked in ("vendor/5.h", False), ("in ner/3.h", True):
        before = (project.built / "kernels.lock").read_text()
        with (project.source / name).open("a") as file:
            file.write("// edited\n")
        project.build()
        assert ((project.built / "kernels.lock").read_text() != before) == locked


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("kernels manifest.json", "Usage"), ("my-kernels MANIFEST manifest.json", "identifier")],
)
def test_wrong_usage(project, arguments, message):
    project.write_in_c(arguments)
    assert message in project.configure(status=1)


def test_pkg_config(prefix, tmp_path):
    (folder,) = prefix.glob("**/pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "cubinet-ops", PKG_CONFIG_PATH=folder)
    (tmp_path / "main.c").write_text(OPS_PROGRAM)
    run("gcc", tmp_path / "main.c", "-o", tmp_path / "main", *shlex.split(flags))
    assert "options" in run(tmp_path / "main", LD_LIBRARY_PATH=folder.parent)
