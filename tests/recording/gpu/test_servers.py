"""A server is recorded by stopping it, and its plain command then uses the recording's wheel."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[3] / "bench/recording/first_token.py"


@pytest.mark.parametrize(
    "framework, scenario, jits",
    [
        ("vllm", "vllm-four-layers", {"deep_gemm", "flashinfer", "flashinfer_deep_gemm", "vllm"}),
        ("sglang", "sglang", {"deep_gemm", "sglang", "triton"}),
    ],
)
def test_a_recordings_wheel_serves_the_plain_command(machines, framework, scenario, jits):
    pytest.importorskip(framework)
    stages = "--stages", "record", "wheel"
    subprocess.run([sys.executable, BENCHMARK, scenario, machines.folder, *stages], check=True)
    listing = machines.here("ls", "--json", machines.folder / scenario / "model.cubinet")
    assert {part["jit"] for part in json.loads(machines.finish(listing).stdout)["parts"]} >= jits


@pytest.mark.parametrize("scenario", ["vllm-dense", "vllm-two-ranks"])
def test_late_graphs_disturb_no_request(machines, scenario):
    pytest.importorskip("vllm")
    stages = "--first-minute", "--stages", "record", "replay"
    subprocess.run([sys.executable, BENCHMARK, scenario, machines.folder, *stages], check=True)
    folder = machines.folder / scenario
    cold, replay = (json.loads((folder / f"{x}-0.json").read_text()) for x in ("record", "replay"))
    assert "graphs: defers" in (folder / "replay-0.0.log").read_text()
    assert replay["drift"] < 0.05
    assert replay["late scores"] == cold["scores"]
