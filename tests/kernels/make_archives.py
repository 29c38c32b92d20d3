"""Packs test archives into a build folder.

Usage: make_archives.py BUILD NVCC shipped|blackwell-on-hopper
"""

import json
import subprocess
import sys
from pathlib import Path

MANIFEST = Path(__file__).resolve().parents[2] / "manifest/kernels.json"
build, nvcc, wanted = Path(sys.argv[1]), *sys.argv[2:]
parts = build / "test-archives"


def pack(manifest, archive, *options):
    command = [build / "bin/cubinet", "build", manifest, "-o", archive, "--nvcc", nvcc]
    subprocess.run([*command, *options], check=True)


def pack_changed(name, manifest, *options):
    (parts / f"{name}.json").write_text(json.dumps(manifest))
    pack(parts / f"{name}.json", parts / f"{name}.cubinet", *options)


def shipped(keep):
    """The manifest with some of its entries, to be saved elsewhere."""
    manifest = json.loads(MANIFEST.read_text())
    folders = manifest["external_include_dirs"]
    manifest["external_include_dirs"] = [str(MANIFEST.parent / folder) for folder in folders]
    manifest["kernels"] = [
        kernel | {"source": str(MANIFEST.parent / kernel["source"])}
        for kernel in manifest["kernels"]
        if keep(kernel["name"], kernel.get("implementation"))
    ]
    return manifest


def pack_shipped():
    pack(MANIFEST, build / "kernels.cubinet")
    for target in "compute_80", "sm_100a", "sm_100f":
        pack(MANIFEST, parts / f"{target}.cubinet", "--targets", target)
    for name, keep in {
        "no-portable": lambda _, implementation: implementation != "portable",
        "no-set-up": lambda _, implementation: implementation != "blackwell_set_up",
    }.items():
        pack_changed(name, shipped(keep), "--targets", "sm_100a")
    pack_changed(
        "no-experts", shipped(lambda name, _: name != "moe_experts"), "--targets", "sm_90a"
    )

    manifest = shipped(lambda *entry: entry == ("gemm", "hopper"))
    tile = {"rows": 128, "columns": 256, "blocks": 1}
    manifest["kernels"][0]["matrix"] = {"type": ["bf16"], "tile": [tile]}
    pack_changed("one-tile", manifest)
    pack_changed("stale", manifest | {"version": "0.0.1", "defines": {"OLDER": 1}})


def pack_blackwell_on_hopper():
    manifest = json.loads((build / "tests/kernels/blackwell-on-hopper.json").read_text())
    pack_changed("blackwell-on-hopper", manifest)
    wrong = {"function": "wrong_gemm", "tile": {"rows": 128, "columns": 128}}
    for kernel in manifest["kernels"]:
        if (kernel["name"], kernel.get("implementation")) == ("grouped_gemm_fp8", "blackwell"):
            kernel["matrix"] |= {"exclude": [wrong | {"function": "gemm"}], "include": [wrong]}
    pack_changed("wrong", manifest)


parts.mkdir(exist_ok=True)
{"shipped": pack_shipped, "blackwell-on-hopper": pack_blackwell_on_hopper}[wanted]()
