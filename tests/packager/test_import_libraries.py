"""Importing fat binaries, and the device code in objects, libraries and wheels."""

import os
import struct
import subprocess
import zipfile

import pytest
from harness import NVCC, Project, sections

TARGETS = [
    "-gencode=arch=compute_80,code=[sm_80,compute_80]",
    "-gencode=arch=compute_90a,code=sm_90a",
]
COMMON = "template <int N> __global__ void both(int* p) { *p = N; }\n"
COMMON += "template __global__ void both<1>(int*);\n"
ALL = ["compute_80", "sm_80", "sm_90a"]
MODES = {
    "zstd": ["-Xfatbin=-compress-all"],
    "lz4": ["-Xfatbin=-compress-all", "--compress-mode=speed"],
    "plain": ["--no-compress"],
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """An object for each way to compress, and libraries of them."""
    project = Project(tmp_path_factory.mktemp("libraries"))

    def run(*words):
        subprocess.run(words, cwd=project.root, check=True)

    for name, flags in MODES.items():
        project.write(
            f"{name}.cu",
            COMMON + f'extern "C" __global__ void {name}(int* p, char c) {{ *p = c; }}',
        )
        run(NVCC, *TARGETS, *flags, "-c", "-Xcompiler=-fPIC", f"{name}.cu")
    objects = [f"{name}.o" for name in MODES]
    run(NVCC, *TARGETS, "-fatbin", "plain.cu")
    run(NVCC, "-cubin", "-arch=sm_90a", "lz4.cu")
    run(NVCC, "-dc", "plain.cu", "-o", "relocatable.o")
    run("ar", "rc", "libops.a", *objects, "relocatable.o")
    run("g++", "-shared", *objects, "-o", "libops.so.1")
    with zipfile.ZipFile(project.root / "ops.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(project.root / "libops.so.1", "ops/libops.so.1")
        wheel.writestr("ops/script.so", "INPUT(libops.so.1)")
    return project


def imported(built, source, **options):
    return built.run("import", source, "-o", built.archive, **options).stderr


def targets_by_variant(built):
    found = {}
    for artifact in built.artifacts():
        found.setdefault((artifact["kernel"], artifact["implementation"]), []).append(
            artifact["target"]
        )
    return found


def test_the_fixtures_use_each_compression(built):
    flags = {
        name: int.from_bytes(
            sections((built.root / f"{name}.o").read_bytes())[".nv_fatbin"][56:60], "little"
        )
        & 0xA000
        for name in MODES
    }
    assert flags == {"zstd": 0x8000, "lz4": 0x2000, "plain": 0}


@pytest.mark.parametrize(
    ("source", "kernel"), [("plain.fatbin", "plain"), *((f"{name}.o", name) for name in MODES)]
)
def test_one_fat_binary(built, source, kernel):
    imported(built, source)
    assert targets_by_variant(built) == {("_Z4bothILi1EEvPi", ""): ALL, (kernel, ""): ALL}
    assert built.artifacts()[-1]["argument_sizes"] == [8, 1]


@pytest.mark.parametrize(
    ("source", "prefix"),
    [("libops.a", "libops.a/"), ("libops.so.1", "libops.so.1/"), ("ops.whl", "ops/libops.so.1/")],
)
def test_a_kernel_in_several_objects_is_a_variant_for_each(built, source, prefix):
    log = imported(built, source)
    assert ("must be linked first" in log) == (source == "libops.a")
    repeated = {("_Z4bothILi1EEvPi", f"{prefix}{number}"): ALL for number in range(3)}
    assert targets_by_variant(built) == repeated | {(name, ""): ALL for name in MODES}
    (own,) = [a for a in built.extracted() if (a["kernel"], a["target"]) == ("lz4", "sm_90a")]
    assert (
        sections(own["code"])[".text.lz4"]
        == sections((built.root / "lz4.cubin").read_bytes())[".text.lz4"]
    )


def test_a_folder_gives_each_library_once(built, project):
    project.write("lib/libops.so.1", (built.root / "libops.so.1").read_bytes())
    (project.root / "lib/libops.so").symlink_to("libops.so.1")
    project.write("lib/libscript.so", "INPUT(libops.so.1)")
    assert project.json("import", "lib", "-o", project.archive)["artifacts"] == 18


def test_a_zip64_wheel_with_a_cubin_and_a_name_that_leads_outside(built, project, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    with zipfile.ZipFile(project.root / "k.whl", "w") as wheel:
        wheel.writestr("README", "x" * 200)
        wheel.writestr("../k.cubin", (built.root / "lz4.cubin").read_bytes())
    imported(project, "k.whl")
    assert {artifact["path"] for artifact in project.artifacts()} == {"_/k.cubin"}


def test_damaged_files_are_refused_by_name(built, project):
    def content(name):
        return (built.root / name).read_bytes()

    wheel = content("ops.whl")
    bad = {
        "cut.fatbin": (content("plain.fatbin")[:-9], "not a whole fat binary"),
        "empty.fatbin": (b"", "not a fat binary"),
        "cut.so": (content("libops.so.1")[:-9], "not a whole ELF file"),
        "cut.a": (content("libops.a")[:-9], "not a whole static library"),
        "cut.whl": (wheel[:-40], "not a whole zip file"),
        "changed.whl": (wheel[:900] + bytes(9) + wheel[909:], "ops/libops.so.1: a damaged member"),
        "changed.o": (
            content("zstd.o").replace(b"\x28\xb5\x2f\xfd", b"oops"),
            "0.0.sm_80.cubin: an image that does not decompress",
        ),
    }
    for name, (damaged, _) in bad.items():
        project.write(f"drop/{name}", damaged)
    message = imported(project, "drop", status=1)
    for name, (_, fault) in bad.items():
        assert f"drop/{name}: {fault}" in message
    assert not project.archive.exists()


@pytest.mark.parametrize("compression", [0x2000, 0x8000], ids=["lz4", "zstd"])
def test_a_fat_binary_with_false_sizes_costs_no_memory(project, compression):
    header = struct.pack("<HHIQI8xI8xQ8xQ", 2, 1, 64, 8, 8, 90, compression, 500 << 20)
    images = (header + bytes(8)) * 4
    project.write("false.fatbin", struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(images)) + images)
    with project.start("import", "false.fatbin", "-o", project.archive) as process:
        assert "does not decompress" in process.stderr.read()
        assert os.wait4(process.pid, 0)[2].ru_maxrss < 400 << 10
