"""Packs the shipped manifest, whole and in parts, into the build folder given."""

import json
import subprocess
import sys
from pathlib import Path

MANIFEST = Path(__file__).resolve().parents[2] / "manifest/kernels.json"
build, nvcc = Path(sys.argv[1]), sys.argv[2]
parts = build / "test-archives"


def pack(manifest, archive, *options):
    command = [build / "bin/cubinet", "build", manifest, "-o", archive, "--nvcc", nvcc]
    subprocess.run([*command, *options], check=True)


def pack_one_tile(name, **settings):
    """Only the Hopper GEMM, in one BF16 variant."""
    manifest = json.loads(MANIFEST.read_text()) | settings
    gemm = manifest["kernels"][0]
    gemm["source"] = str(MANIFEST.parent / gemm["source"])
    gemm["matrix"] = {"type": ["bf16"], "tile": [{"rows": 128, "columns": 256, "blocks": 1}]}
    (parts / f"{name}.json").write_text(json.dumps(manifest | {"kernels": [gemm]}))
    pack(parts / f"{name}.json", parts / f"{name}.cubinet")


parts.mkdir(exist_ok=True)
pack(MANIFEST, build / "kernels.cubinet")
for target in "compute_80", "sm_100a":
    pack(MANIFEST, parts / f"{target}.cubinet", "--targets", target)
pack_one_tile("one-tile")
pack_one_tile("stale", version="0.0.1", defines={"OLDER": 1})
