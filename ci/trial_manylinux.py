"""Runs a manylinux wheel's command, libraries and bindings on glibc 2.28, under qemu-user for Arm.

Usage: trial_manylinux.py WHEEL TOOLCHAIN ARCHIVE NVCC, with this machine's `cubinet` on PATH.
TOOLCHAIN is the CPU's folder from ci/manylinux, and the stand-in driver lies beside the wheel.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NO_KERNEL = 7  # the status, which the probe exits with
BINDINGS = """
import os, sys
sys.path.insert(0, os.getcwd())
import cubinet
kernel = cubinet.KernelSet(sys.argv[1]).find("saxpy", {"items": 4})
kernel.launch(1, None, 2.0, None, None, 0)
try:
    kernel.launch(1, None, None, None, None, 0)
except TypeError as error:
    print(error)
"""


def require(condition: bool, claim: str) -> None:
    if not condition:
        sys.exit(f"Not true: {claim}")
    print(f"  {claim}")


def main(wheel: Path, toolchain: Path, archive: Path, nvcc: Path) -> None:
    cpu = toolchain.name
    compiler = toolchain.parent / f"compilers/bin/{cpu}-conda-linux-gnu-gcc"
    with zipfile.ZipFile(wheel) as files:
        files.extractall()
    prefix = Path("cubinet").absolute()

    def run(*words: str | Path, cc: str = "9.0", status: int = 0) -> str:
        """Runs one of the wheel's programs, with nothing but what manylinux promises."""
        variables = {
            "LD_LIBRARY_PATH": str(wheel.parent),
            "CUBINET_STAND_IN": f"cc={cc}",
            "CUBINET_LAUNCH_LOG": f"launches-{cc}",
        }
        command = [toolchain / "run", *words]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def writes_the_same(*words: str | Path) -> bool:
        """The two commands share no cache."""
        os.environ["CUBINET_CACHE_DIR"] = str(Path("ours").absolute())
        subprocess.run(["cubinet", *words, "-o", "ours.cubinet"], check=True, capture_output=True)
        os.environ["CUBINET_CACHE_DIR"] = str(Path("theirs").absolute())
        run(prefix / "bin/cubinet", *words, "-o", "theirs.cubinet")
        return Path("ours.cubinet").read_bytes() == Path("theirs.cubinet").read_bytes()

    def program(source: str, *libraries: str) -> Path:
        linked = [prefix / "lib" / name for name in libraries]
        search = f"-Wl,-rpath,{prefix}/lib,-rpath-link,{prefix}.libs"
        flags = f"-I{prefix}/include", search, "-lm", "-ldl", "-pthread"
        subprocess.run([compiler, ROOT / source, *linked, *flags], check=True)
        return Path("a.out").absolute()

    print(f"{wheel.name}, on glibc 2.28 and the stand-in driver, which runs no kernel:")
    example = ROOT / "examples/saxpy/manifest.json"
    require(writes_the_same("build", example, "--nvcc", nvcc), "build writes the same bytes")
    printed = run(toolchain / "python/bin/python3.10", "-Ic", BINDINGS, "theirs.cubinet")
    require("saxpy" in Path("launches-9.0").read_text(), "Python 3.10 launches a kernel")
    require(printed.startswith("argument 1 of saxpy"), "the bindings report an error")
    require(
        writes_the_same("filter", archive, "--targets", "sm_90a,compute_80"),
        "repacking the shipped kernels writes the same bytes",
    )
    for library in "libcubinet.so.1", "libcubinet.a":
        probe = program("tests/runtime/probe.c", library)
        require(run(probe, archive).endswith("cubins, 0 PTX\n"), f"{library} loads the kernels")
        require("absent" in run(probe, "absent", status=NO_KERNEL), f"{library} reports an error")

    gemm = program("ci/trial_gemm.c", "libcubinet_ops.so.1", "libcubinet.so.1")
    for cc, implementation in ("9.0", "hopper"), ("10.0", "blackwell"), ("8.9", "portable"):
        run(gemm, archive, cc=cc)
        launched = Path(f"launches-{cc}").read_text()
        require(f"gemm/{implementation}[" in launched, f"a {implementation} GEMM is launched")


if __name__ == "__main__":
    paths = [Path(word).absolute() for word in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(*paths)
