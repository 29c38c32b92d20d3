"""What a release must pass.

Usage: gates.py ARCHIVE LOCK HOPPER_KERNEL_WHEEL CUBINET_WHEEL..., with `cubinet` on PATH.
"""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ARCHIVE_BUDGET = 4_000_000
HOPPER_BUDGET = 3_000_000
WHEEL_BUDGET = 7_000_000

BINARIES = "bin/cubinet", "lib/libcubinet.so.1", "lib/libcubinet_ops.so.1", "_native.abi3.so"

Version = tuple[int, ...]

# Each GPU that gets cubins, by compute capability, with the oldest driver it is promised on.
WITH_CUBINS: dict[str, Version] = {
    "8.0": (12, 0),
    "8.6": (12, 0),
    "8.9": (12, 0),
    "9.0": (12, 0),
    "10.0": (12, 8),
    "10.3": (12, 9),
    "12.0": (12, 8),
    "12.1": (12, 9),
}
WITH_PTX: dict[str, Version] = {"8.7": (12, 0), "11.0": (13, 0)}
NEWEST_DRIVER = (13, 0)

COMPILED_IN = "CUTLASS", "CLI11", "nlohmann/json", "libmd"

HOST_DEBUG = r"\.debug_info|__assert_fail"
DEVICE_DEBUG = rb"\.debug_info|\.debug_line|__assertfail|\n\s*\.loc\s"


def run(*words: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True)


def listing(archive: Path) -> Any:
    return json.loads(run("cubinet", "ls", "--json", archive).stdout)


def damage(archive: Path) -> Iterator[str]:
    if (done := run("cubinet", "verify", archive)).returncode != 0:
        yield done.stdout + done.stderr


def excess(file: Path, budget: int) -> Iterator[str]:
    if (size := file.stat().st_size) > budget:
        yield f"{file.name} has {size} bytes; its budget in ci/gates.py is {budget}"


def device_debug(archive: Path) -> Iterator[str]:
    if profiles := {each["profile"] for each in listing(archive)["artifacts"]} - {"release"}:
        yield f"{archive.name} has artifacts of the {', '.join(profiles)} profile"
    with tempfile.TemporaryDirectory() as folder:
        run("cubinet", "extract", archive, "-o", folder).check_returncode()
        for file in sorted(Path(folder).rglob("*")):
            if file.is_file() and (found := re.search(DEVICE_DEBUG, file.read_bytes())):
                yield f"{file.name} holds {found[0].decode().strip()}"


def readelf(wheel: Path, name: str, *options: str) -> str:
    with zipfile.ZipFile(wheel) as files, tempfile.TemporaryDirectory() as folder:
        done = run("readelf", "--wide", *options, files.extract(f"cubinet/{name}", folder))
        done.check_returncode()
        return done.stdout


def host_debug(wheel: Path) -> Iterator[str]:
    for name in BINARIES:
        if found := re.search(HOST_DEBUG, readelf(wheel, name, "--sections", "--dyn-syms")):
            yield f"{name} holds {found[0]}"


def foreign_paths(wheel: Path) -> Iterator[str]:
    for name in BINARIES:
        for paths in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", readelf(wheel, name, "--dynamic")):
            for path in paths.split(":"):
                if not path.startswith("$ORIGIN"):
                    yield f"{name} looks for libraries outside the wheel, in '{path}'"


def uncredited(wheel: Path) -> Iterator[str]:
    with zipfile.ZipFile(wheel) as files:
        names = files.namelist()
        notices = b"".join(files.read(name) for name in names if name.endswith("_NOTICES"))
    bundled = re.findall(r"^cubinet\.libs/(\w+)-", "\n".join(names), re.MULTILINE)
    for component in *COMPILED_IN, *bundled:
        if f"===== {component} =====".encode() not in notices:
            yield f"the wheel's THIRD_PARTY_NOTICES has no licence for {component}"


def mismatch(archive: Path, lock: Path, wheel: Path) -> Iterator[str]:
    with zipfile.ZipFile(wheel) as files:
        if lock.read_bytes() not in files.read("cubinet/lib/libcubinet_ops.so.1"):
            yield f"libcubinet_ops was built with another lock than {lock.name}"
    ours, theirs = wheel.name.split("-")[1], listing(archive)["version"]
    if ours != theirs:
        yield f"CMakeLists.txt has version {ours}, but the manifest has {theirs}"


def launchers_of(wheel: Path) -> list[Any]:
    """The build lists them in a section of the library, a line of JSON for each."""
    # Unlike objcopy, readelf reads the files of every CPU.
    dump = readelf(wheel, "lib/libcubinet_ops.so.1", "--hex-dump=.cubinet.launchers")
    section = bytes.fromhex("".join(re.findall(r"^  0x[0-9a-f]+ (.{35})", dump, re.MULTILINE)))
    return [json.loads(line) for line in section.rstrip(b"\0").splitlines()]


def unlaunchable(archive: Path, wheel: Path) -> Iterator[str]:
    launchers = launchers_of(wheel)
    for each in listing(archive)["artifacts"]:
        variant = {key: each[key] for key in ("kernel", "params")}
        if each["implementation"] == "blackwell" and variant not in launchers:
            yield (
                f"libcubinet_ops has no launcher for {json.dumps(variant)} on {each['target']}. "
                "Build it from the archive's manifest, with CUBINET_BLACKWELL=ON."
            )


def unserved(archive: Path, lock: Path) -> Iterator[str]:
    toolkit = max(
        tuple(map(int, each["toolkit"].split(".")[:2])) for each in listing(archive)["artifacts"]
    )
    for gpus, floor, strict in (
        (WITH_CUBINS, (toolkit[0], 0), ["--strict"]),
        (WITH_PTX, toolkit, []),
    ):
        for capability, oldest in gpus.items():
            for driver in sorted({max(oldest, floor), max(NEWEST_DRIVER, floor)}):
                device = "--cc", capability, "--driver", ".".join(map(str, driver))
                done = run("cubinet", "select", archive, "--lock", lock, *device, *strict)
                if done.returncode != 0:
                    yield f"{' '.join(device)}: {done.stderr}"


def main(archive: Path, lock: Path, hopper: Path, *wheels: Path) -> None:
    gates = {
        "verify": damage(archive),
        "archive size": excess(archive, ARCHIVE_BUDGET),
        "Hopper wheel size": excess(hopper, HOPPER_BUDGET),
        "no debug code on the device": device_debug(archive),
        "supported GPUs and drivers": unserved(archive, lock),
    }
    for wheel in wheels:
        gates |= {
            f"size of {wheel.name}": excess(wheel, WHEEL_BUDGET),
            f"no debug code in {wheel.name}": host_debug(wheel),
            f"no path of this machine in {wheel.name}": foreign_paths(wheel),
            f"notices in {wheel.name}": uncredited(wheel),
            f"one lock and one version in {wheel.name}": mismatch(archive, lock, wheel),
            f"a launcher for each Blackwell kernel in {wheel.name}": unlaunchable(archive, wheel),
        }
    for name, gate in gates.items():
        if faults := list(gate):
            sys.exit("\n".join([f"Gate failed: {name}", *faults]))
        print(f"Gate passed: {name}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
