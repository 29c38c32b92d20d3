"""Runs the installed commands, and Python in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/saxpy"


def run(*words, status=0, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(words, capture_output=True, text=True, cwd=cwd, env=environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def python(code, *sites, **options):
    """`sites` are added to the import path."""
    path = os.pathsep.join([*map(str, sites), os.environ.get("PYTHONPATH", "")])
    return run(sys.executable, "-c", code, PYTHONPATH=path, **options)


def build(folder, *options, manifest="manifest.json"):
    archive = folder / "kernels.cubinet"
    outputs = "-o", archive, "--lock", folder / "kernels.lock", "--cache-dir", folder / "cache"
    nvcc = os.environ.get("CUBINET_NVCC", "nvcc")
    run("cubinet", "build", folder / manifest, *outputs, "--nvcc", nvcc, *options)
    return archive


def build_altered(folder, *options, kernel=(), **top):
    """The example, with keys of its manifest and of its kernel replaced."""
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    manifest = json.loads((folder / "manifest.json").read_text()) | {"targets": ["sm_90a"]} | top
    manifest["kernels"][0].update(kernel)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return build(folder, *options)


def pack(archive, folder, *options):
    return [*map(Path, run("cubinet-wheel", archive, "-o", folder, *options).stdout.splitlines())]


def install(site, *wheels):
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", site, *wheels)
    return site
