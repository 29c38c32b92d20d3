"""Runs the command as a user would, on small projects in temporary folders."""

import json
import os
import resource
import shlex
import struct
import subprocess
import sysconfig
import time
from pathlib import Path

CUBINET = os.environ["CUBINET"]
NVCC = os.environ["CUBINET_NVCC"]
REPOSITORY = Path(__file__).resolve().parents[2]
# Where NVIDIA's wheels put their programs; ci/setup installs nvdisasm there.
WHEEL_TOOLS = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"

SCALE = "template <int K> __global__ void scale(int* p) { p[threadIdx.x] *= K; }\n"


def kernel(values=(2, 3), **keys):
    """The manifest entry for SCALE."""
    entry = {"name": "scale", "source": "scale.cu", "entry": "scale<{k}>"}
    return entry | {"matrix": {"k": list(values)}} | keys


def limit(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def sections(cubin):
    """Each ELF section's content by name; for one that takes no room in the file, its size."""
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    count, names_index = struct.unpack_from("<HH", cubin, 0x3C)
    headers = [struct.unpack_from("<IIQQQQ", cubin, table + 64 * i) for i in range(count)]
    names = cubin[headers[names_index][4] :]
    return {
        names[name : names.index(0, name)].decode(): size if kind == 8 else cubin[at : at + size]
        for name, kind, _, _, at, size in headers
    }


class Project:
    """A folder with a manifest. The cache and TMPDIR lie in `home`."""

    def __init__(self, home, name="project"):
        self.home = home
        self.root = home / name
        self.cache = home / "cache"
        self.archive = self.root / "out.cubinet"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "SOURCE_DATE_EPOCH": "1700000000",
            "CUDA_HOME": str(Path(NVCC).parents[1]),
            "CUBINET_CACHE_DIR": str(self.cache),
        }
        self.write("scale.cu", SCALE)
        self.manifest()

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def manifest(self, *kernels, **keys):
        content = {"name": "set", "version": "1.0", "targets": ["sm_90"]}
        content |= {"kernels": list(kernels) or [kernel()]} | keys
        return self.write("m.json", json.dumps(content, indent=2, ensure_ascii=False))

    def start(self, *words, env=None, prefix=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(
            [*prefix, CUBINET, *map(str, words)],
            cwd=self.root,
            env=self.env | (env or {}),
            text=True,
            **options,
        )

    def run(self, *words, status=0, **options):
        with self.start(*words, **options) as process:
            out, err = process.communicate(timeout=600)
        assert process.returncode == status, err
        return subprocess.CompletedProcess(words, status, out, err)

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def build(self, *words, **options):
        return self.json("build", "m.json", "-o", self.archive, *words, **options)

    def built(self, *words, **options):
        """The archive's bytes after a build."""
        self.build(*words, **options)
        return self.archive.read_bytes()

    def clean(self, *words, **options):
        """The archive's bytes after a build with an empty cache."""
        cache = self.home / f"cache-{time.monotonic_ns()}"
        return self.built("--cache-dir", cache, *words, **options)

    def refused(self, *words, status=1, **options):
        """The message of a build that must fail and leave the archive as it was."""
        before = self.archive.exists() and self.archive.read_bytes()
        result = self.run("build", "m.json", "-o", self.archive, *words, status=status, **options)
        assert (self.archive.exists() and self.archive.read_bytes()) == before
        return result.stderr

    def misses(self, *words, **options):
        return self.json("plan", "m.json", *words, **options)["compile"]

    def lock(self):
        self.run("lock", "m.json", "-o", self.home / "lock")
        return (self.home / "lock").read_text()

    def artifacts(self, archive=None):
        return self.json("ls", archive or self.archive)["artifacts"]

    def constants(self, name):
        return [artifact["constants"][name] for artifact in self.artifacts()]

    def extracted(self, archive=None):
        """Each artifact's listing, with its bytes as `code`."""
        archive = archive or self.archive
        files = self.json("extract", archive, "-o", self.home / "extracted")["artifacts"]
        listed = self.artifacts(archive)

        def key(artifact):
            return json.dumps(
                [artifact[k] for k in ("kernel", "implementation", "params", "target")]
            )

        code = {key(file): Path(file["file"]).read_bytes() for file in files}
        return [artifact | {"code": code[key(artifact)]} for artifact in listed]

    def script(self, name, body):
        path = self.home / "bin" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def wrap_nvcc(self):
        """Puts a script in nvcc's place, and returns what controls it."""
        return Wrapper(self)


class Wrapper:
    """An nvcc that logs its compiles and can misbehave. To the cache it stays the same tool."""

    def __init__(self, project):
        self.hooks = project.home / "hooks"
        self.hooks.mkdir()
        self.path = project.script(
            "nvcc",
            f"""NVCC={shlex.quote(NVCC)} HOOKS={shlex.quote(str(self.hooks))}
case "$*" in
  *cubinet_batch.cu*) step=ptx out=batch.ptx;;
  *kernel.ptx*) step=cubin out=kernel.cubin;;
  *) step=other;;
esac
echo $step >>"$HOOKS/log"
if [ -f "$HOOKS/$step" ]; then . "$HOOKS/$step"; fi
exec "$NVCC" "$@" """,
        )
        project.env["CUDA_HOME"] = str(project.home)

    def on(self, step, shell):
        """Runs shell text in place of, or before, the step: "ptx", "cubin" or "other"."""
        (self.hooks / step).write_text(shell)

    def behave(self):
        for step in ("ptx", "cubin", "other"):
            (self.hooks / step).unlink(missing_ok=True)

    def runs(self, step):
        log = self.hooks / "log"
        return log.read_text().split().count(step) if log.exists() else 0
