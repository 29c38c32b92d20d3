"""Packing cubins and PTX that were built elsewhere."""

import codecs
import os
import random
import shutil
import subprocess

import pytest
from harness import NVCC, Project

SOURCE = """struct Wide { double values[3]; };
extern "C" __global__ void first(char c, const float* __restrict__ p, Wide w, short s) {}
extern "C" __global__ void second() {}
"""
BUILT = {
    "plain.cubin": ["-cubin", "-arch=sm_80"],
    "a b/é.cubin": ["-cubin", "-arch=sm_90a"],
    "a b/deep/family.cubin": ["-cubin", "-arch=sm_100f"],
    "exact.cubin": ["-cubin", "-arch=sm_100a"],
    "k.ptx": ["-ptx", "-arch=compute_80"],
}


def compiled(project, *flags, source=SOURCE):
    project.write("k.cu", source)
    subprocess.run([NVCC, *flags, "k.cu", "-o", "k.out"], cwd=project.root, check=True)
    return (project.root / "k.out").read_bytes()


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"))
    return {name: compiled(project, *flags) for name, flags in BUILT.items()}


@pytest.fixture
def drop(project, built):
    for name, content in built.items():
        project.write(f"drop/{name}", content)
    return project.root / "drop"


def imported(project, *words, **options):
    return project.run("import", "drop", "-o", project.archive, *words, **options)


def test_extract_gives_the_same_paths_and_bytes_back(project, drop, built):
    project.write("drop/copy/plain.cubin", built["plain.cubin"])
    project.write("drop/nvrtc.ptx", built["k.ptx"].replace(b"\n", b"\r\n") + b"\0")
    project.write("drop/edited.ptx", codecs.BOM_UTF8 + built["k.ptx"])
    project.write("drop/data.cubin", compiled(project, "-cubin", source="__device__ int data = 1;"))
    expected = files_in(drop)
    project.write("drop/notes.txt", "")
    assert "leaving out 1 file other" in imported(project).stderr
    project.run("verify", project.archive)
    project.run("merge", project.archive, "-o", "merged")
    assert (project.root / "merged").read_bytes() == project.archive.read_bytes()
    project.run("extract", project.archive, "-o", "back")
    assert files_in(project.root / "back") == expected


def test_targets_and_layouts_come_from_the_content(project, drop):
    imported(project)
    listing = project.json("ls", project.archive)
    assert listing["name"] == "drop"
    assert {(a["kernel"], a["target"], a["path"]) for a in listing["artifacts"]} == {
        (kernel, flags[1].removeprefix("-arch="), path)
        for kernel in ("first", "second")
        for path, flags in BUILT.items()
    }
    version = subprocess.check_output([NVCC, "--version"], text=True)
    for artifact in listing["artifacts"]:
        assert artifact["argument_sizes"] == (
            [1, 8, 24, 2] if artifact["kernel"] == "first" else []
        )
        assert artifact["path"] == "k.ptx" or f"release {artifact['toolkit']}," in version


@pytest.mark.parametrize(
    ("capability", "target"), [("8.6", "sm_80"), ("10.3", "sm_100f"), ("12.0", "compute_80")]
)
def test_imported_kernels_are_selected_and_loaded(project, drop, capability, target):
    imported(project, "--name", "vendor", "--lock", "lock")
    env = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}
    env["CUBINET_STAND_IN"] = f"cc={capability}"
    loaded = project.json("load", project.archive, "--lock", "lock", env=env)["artifacts"]
    assert [(a["kernel"], a["target"]) for a in loaded] == [("first", target), ("second", target)]


def test_a_changed_file_is_stale_against_the_old_lock(project, drop, built):
    imported(project, "--lock", "lock")
    project.write("drop/k.ptx", built["k.ptx"] + b"// changed\n")
    imported(project)
    select = ["select", project.archive, "--cc=12.0", "--driver=99.0"]
    project.run(*select)
    assert "stale" in project.run(*select, "--lock", "lock", status=1).stderr


def test_one_symbol_in_many_files_and_debug_builds(project, built):
    project.write("drop/1/k.cubin", built["plain.cubin"])
    project.write("drop/2/k.cubin", compiled(project, "-cubin", "-arch=sm_80", "-G"))
    project.write("drop/3/k.ptx", compiled(project, "-ptx", "-G"))
    project.write("drop/4/k.cubin", compiled(project, "-cubin", "-arch=sm_80", "-lineinfo"))
    imported(project)
    assert [(a["implementation"], a["profile"]) for a in project.artifacts()[:4]] == [
        ("1/k.cubin", "release"),
        ("2/k.cubin", "debug"),
        ("3/k.ptx", "debug"),
        ("4/k.cubin", "release"),
    ]
    project.run("filter", project.archive, "--kernel", "first/2/k.cubin", "-o", "one")
    project.run("extract", "one", "-o", "back")
    assert list(files_in(project.root / "back")) == ["2/k.cubin"]


def test_all_bad_files_are_named(project, drop, built):
    bad = {
        "empty.cubin": (b"", "not a whole cubin"),
        "cut.cubin": (built["plain.cubin"][:-30], "not a whole cubin"),
        "cut.ptx": (built["k.ptx"][:-30], "not a whole PTX module"),
        "fat.cubin": (compiled(project, "-fatbin")[:-30], "not a whole fat binary"),
        "object.cubin": (compiled(project, "-cubin", "-rdc=true"), "relocatable device code"),
    }
    for name, (content, _) in bad.items():
        project.write(f"drop/{name}", content)
    message = imported(project, status=1).stderr
    assert all(f"drop/{name}: {fault}" in message for name, (_, fault) in bad.items())
    assert not project.archive.exists()


def test_nothing_to_import_and_nothing_to_lose(project, drop):
    (project.root / "empty").mkdir()
    assert "no .cubin or .ptx" in project.run("import", "empty", "-o", "a", status=1).stderr
    assert "is not a folder" in project.run("import", "gone", "-o", "a", status=1).stderr
    assert "is an input" in project.run("import", "drop", "-o", "drop/k.ptx", status=2).stderr
    assert "needs a name" in imported(project, "--name", "", status=2).stderr


def test_alike_files_are_found_by_content_whatever_their_names(project):
    """Ten families of 60 files. Each family has 20 KB of its own that no compressor can shrink."""
    generator = random.Random(1)
    families = [generator.randbytes(20_000).hex() for _ in range(10)]
    for i in range(600):
        body = f".version 8.0\n.target sm_80\n.entry k{i}() {{ ret; }}\n// {families[i % 10]}\n"
        project.write(f"drop/{generator.random()}.ptx", body)
    imported(project, "-j1")
    packed = project.archive.read_bytes()
    assert len(packed) < 2 * 10 * 20_000
    project.run("extract", project.archive, "-o", "back")
    assert files_in(project.root / "back") == files_in(project.root / "drop")
    shutil.rmtree(project.root / "drop")
    (project.root / "back").rename(project.root / "drop")
    imported(project, "-j3")
    assert project.archive.read_bytes() == packed
