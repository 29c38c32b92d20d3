"""Tries freshly installed wheels as a user would, away from the checkout.

Usage: trial.py LOCK EXAMPLE_FOLDER NVCC STAND_IN_FOLDER, run by the Python that holds the wheels.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cubinet

SCRIPTS = Path(sys.executable).parent
OPERATORS = """
from cubinet._loader import operators
operators.preload(0)
print(operators.implementation(0))
"""


def main(lock: Path, example: Path, nvcc: Path, stand_in: Path, folder: Path) -> None:
    def run(*words: str | Path, **variables: str) -> str:
        return subprocess.check_output(words, cwd=folder, text=True, env=os.environ | variables)

    (archive,) = cubinet.installed_archives("cubinet")
    hopper = "--cc", "9.0", "--driver", "13.0", "--strict", "--json"
    chosen = json.loads(run(SCRIPTS / "cubinet", "select", archive, "--lock", lock, *hopper))
    print(f"The kernel wheel is found, and has {len(chosen['chosen'])} variants for Hopper")

    try:
        cubinet.KernelSet(name="cubinet", lock=lock).preload()
        print("Its kernels load on this machine's GPU")
    except cubinet.Error as error:
        if Path("/dev/nvidiactl").exists():
            raise
        print(f"Loading was skipped: {error}")

    on_hopper = {"LD_LIBRARY_PATH": str(stand_in), "CUBINET_STAND_IN": "cc=9.0"}
    assert run(sys.executable, "-Ic", OPERATORS, **on_hopper).strip() == "hopper"
    print("The operators load them on the stand-in driver")

    variables = on_hopper | {"CUBINET_CACHE_DIR": str(folder / "cache")}
    record = "record", "-o", "jit.cubinet", "--folder", "JIT"
    run(SCRIPTS / "cubinet", *record, "--", "sh", "-c", "echo made >$JIT/a", **variables)
    replay = "run", "jit.cubinet", "--strict", "--", "sh", "-c", "cat $JIT/a"
    assert run(SCRIPTS / "cubinet", *replay, **variables) == "made\n"
    print("A program's cache is recorded and replayed")

    shutil.copytree(example, folder, dirs_exist_ok=True)
    run(SCRIPTS / "cubinet", "build", "manifest.json", "-o", "own.cubinet", "--nvcc", nvcc)
    wheel = run(SCRIPTS / "cubinet-wheel", "own.cubinet", "-o", ".").strip()
    print(f"The example's kernels become {wheel}")

    prefix = Path(cubinet.__file__).parent
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCUBINET_NVCC={nvcc}")
    run("cmake", "--build", "build")
    print("The example's program builds against the wheel's CMake package")


if __name__ == "__main__":
    lock, example, nvcc, stand_in = (Path(word).absolute() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        main(lock, example, nvcc, stand_in, Path(scratch))
