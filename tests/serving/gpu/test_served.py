"""vLLM on a GPU, with cubinet found through its entry point."""

import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from architectures import SMALL, write_model

BENCH = Path(__file__).parents[3] / "bench/serving"

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def installed():
    if not importlib.util.find_spec("vllm"):
        pytest.skip("needs vLLM")


@pytest.mark.parametrize("model", SMALL)
def test_every_shard_is_as_close_to_fp32_as_on_vllms_kernels(model):
    done = subprocess.run(
        [sys.executable, BENCH / "accuracy.py", "--models", model], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    assert done.stdout.count(",experts,") == 5 * 4


def serve(model, log, **variables):
    """Starts `vllm serve` with compilation and CUDA graphs, and gives the tokens of one request."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = f"""--host=127.0.0.1 --port={port} --load-format=dummy --skip-tokenizer-init
        --attention-backend=TRITON_ATTN --gpu-memory-utilization=0.02 --max-num-seqs=4
        --kv-cache-memory-bytes={1 << 27} --max-model-len=256 --max-num-batched-tokens=256"""
    words = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, *flags.split()]
    body = {"prompt": list(range(50)), "ignore_eos": True, "return_token_ids": True}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    with log.open("w") as output:
        server = subprocess.Popen(words, env=os.environ | variables, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 400
        while "Application startup complete" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)["choices"][0]["token_ids"]
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait(120)


@pytest.mark.parametrize(
    ("model", "taken"),
    [
        ("shared-fp8", "took 4 FP8 linear layers and 1 FP8 expert layer\n"),
        ("gpt-oss-mxfp4", "took 1 MXFP4 expert layer\n"),
    ],
    ids=["fp8", "mxfp4"],
)
def test_a_server_starts_and_answers_with_no_gemm_compiled(tmp_path, model, taken):
    caches = {name: str(tmp_path / name) for name in ("VLLM_CACHE_ROOT", "TRITON_CACHE_DIR")}
    # vLLM's notes on its model classes hold no kernel, and spare it a second import of itself.
    if (notes := Path.home() / ".cache/vllm/modelinfos").exists():
        shutil.copytree(notes, tmp_path / "VLLM_CACHE_ROOT/modelinfos")
    folder = write_model(tmp_path / "model", *SMALL[model])
    assert len(serve(folder, tmp_path / "log", CUBINET_SERVE="all", **caches)) == 16
    assert (tmp_path / "log").read_text().count(f"cubinet: {taken}") == 1
    compiled = [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.cubin")]
    assert compiled
    assert not [path for path in compiled if "deep_gemm" in path or "fused_moe_kernel" in path]
