"""A machine for the command to run on: a HOME, and next to nothing else in its environment."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def shell(script):
    return "/bin/sh", "-ec", script


def python(code):
    return sys.executable, "-c", code


class Machine:
    def __init__(self, home):
        self.home = home
        (home / "tmp").mkdir(parents=True)
        self.caches = home / ".cache/cubinet/recordings"
        self.archive = home.parent / "r.cubinet"
        self.env = {"HOME": str(home), "TMPDIR": str(home / "tmp"), "PATH": "/usr/bin:/bin"}
        self.env["CUBINET_DISABLE"] = "bytecode"  # PyTorch's would add seconds to each test

    def start(self, *words, env=None, prefix=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.home} | options
        variables = {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}
        words = [*prefix, os.environ["CUBINET"], *map(str, words)]
        return subprocess.Popen(words, env=variables, text=True, **options)

    def cubinet(self, *words, status=0, input=None, **options):
        with self.start(*words, stdin=subprocess.PIPE, **options) as process:
            out, err = process.communicate(input, timeout=600)
        assert process.returncode == status, out + err
        return subprocess.CompletedProcess(words, status, out, err)

    def json(self, *words, **options):
        return json.loads(self.cubinet(*words, "--json", **options).stdout)

    def record(self, command, *words, output=None, **options):
        return self.cubinet(
            "record", "-o", output or self.archive, *words, "--", *command, **options
        )

    def run(self, command, *words, archive=None, **options):
        return self.cubinet("run", archive or self.archive, *words, "--", *command, **options)

    def record_folder(self, script, *words, **options):
        """Records what a script leaves in $CACHE, in which it starts."""
        return self.record(shell(f"cd $CACHE; {script}"), "--folder", "CACHE", *words, **options)

    def in_folder(self, script, *words, **options):
        return self.run(shell(f"cd $CACHE; {script}"), *words, **options)

    def kernels(self, archive=None):
        """The number of entries for each JIT, kind and name."""
        return {
            (part["jit"], row["kind"], row["kernel"]): row["entries"]
            for part in self.json("ls", archive or self.archive)["parts"]
            for row in part["kernels"]
        }

    def extracted(self, archive=None):
        folder = self.home / f"extracted-{time.monotonic_ns()}"
        self.cubinet("extract", archive or self.archive, "-o", folder)
        files = (path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def online(self, variables=()):
        """With the Python that moves recordings. No test may reach a cloud's metadata service."""
        own = {"CUBINET_PYTHON": sys.executable, "PYTHONPATH": os.environ["PYTHONPATH"]}
        self.env |= own | {"AWS_EC2_METADATA_DISABLED": "true"} | dict(variables)
        return self

    def without_compilers(self):
        self.env["PATH"] = self.env["CUDA_HOME"] = str(self.home / "empty")
        return self

    def with_toolkit(self):
        """For JITs that compile for an absent H100. Their modules link to the driver."""
        driver = os.environ["CUBINET_STAND_IN_DIR"]
        self.env |= {
            "CUDA_HOME": Path(os.environ["CUBINET_NVCC"]).resolve().parents[1],
            "CUDA_VISIBLE_DEVICES": "",
            "LD_LIBRARY_PATH": driver,
            "LIBRARY_PATH": driver,
        }
        return self

    def misses(self, command, *words, **options):
        """The output of a strict run that fails, and its misses."""
        done = self.run(command, "--strict", "--misses", "m.json", *words, status=1, **options)
        return done.stdout, json.loads((self.home / "m.json").read_text())["misses"]

    def reinstall(self, package, distribution):
        """Puts a package and its metadata at another path, and returns the metadata's folder."""
        paths = [*str(self.env.get("PYTHONPATH", "")).split(), *sys.path]
        source = next(Path(p) for p in paths if list(Path(p).glob(f"{distribution}-*-info")))
        site = self.home / "site"
        site.mkdir(exist_ok=True)
        # Not a symbolic link, which JITs would resolve to the old path.
        if subprocess.run(
            ["cp", "-rl", source / package, site], stderr=subprocess.DEVNULL
        ).returncode:
            subprocess.run(["cp", "-rf", source / package, site], check=True)
        (metadata,) = source.glob(f"{distribution}-*.dist-info")
        subprocess.run(["cp", "-r", metadata, site], check=True)
        self.env["PYTHONPATH"] = str(site)
        return site / metadata.name
