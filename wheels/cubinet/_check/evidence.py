"""The report of `cubinet-check`: which bytes were launched, on what, and with what result."""

import ctypes
import hashlib
import json
import os
import platform
import subprocess
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cubinet._loader.errors import Error

# A report is known by how it starts, like the command's other outputs.
_START = b'{\n "cubinet_check": '
_CAPABILITY_ATTRIBUTES = 75, 76


def claim(path: Path) -> None:
    """Refuses, before the suite spends its minutes, a path that the report must not replace."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_START)) not in (b"", _START):
                raise Error(f"{path} exists, and is not a report. Choose another --report.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise Error(f"{path} cannot be written. Choose another --report.")


def _driver_release() -> str | None:
    """Such as 580.95.05. CUDA does not tell it, and a container may have no nvidia-smi."""
    query = "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"
    try:
        return subprocess.check_output(query, text=True, timeout=60).partition("\n")[0].strip()
    except (OSError, subprocess.SubprocessError):
        return None


def describe_machine() -> dict[str, Any]:
    """Device 0, on which the suite runs, and its driver."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: object) -> None:
        if result := getattr(driver, function)(*arguments):
            raise Error(f"{function} failed with CUDA error {result}. Run `cubinet doctor`.")

    def number(function: str, *arguments: object) -> int:
        value = ctypes.c_int()
        call(function, ctypes.byref(value), *arguments)
        return value.value

    call("cuInit", 0)
    device, name = number("cuDeviceGet", 0), ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    major, minor = (number("cuDeviceGetAttribute", each, device) for each in _CAPABILITY_ATTRIBUTES)
    cuda = number("cuDriverGetVersion")
    return {
        "gpu": {"name": name.value.decode(), "capability": f"{major}.{minor}"},
        "driver": {"version": _driver_release(), "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}"},
        "cpu": platform.machine(),
    }


def read_launches(log: Path) -> dict[str, Any]:
    """The archives and artifacts in a launch log. Archives are named without their folders."""
    rows = sorted(
        {tuple(os.fsdecode(line).split("\t", 3)) for line in log.read_bytes().splitlines()}
    )
    archives = [Path(path) for path in sorted({row[3] for row in rows})]
    return {
        "archives": [
            {"file": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
            for path in archives
        ],
        "launched": [
            {"variant": variant, "target": target, "digest": digest}
            for digest, target, variant, _ in rows
        ],
    }


def write_report(path: Path, *parts: Mapping[str, Any]) -> None:
    report: dict[str, Any] = {"cubinet_check": version("cubinet")}
    for part in parts:
        report |= part
    path.write_text(json.dumps(report, indent=1) + "\n")
