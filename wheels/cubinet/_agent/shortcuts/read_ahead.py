"""Reads the model's weights into the file cache while the server imports its modules."""

import _thread
import contextlib
import json
import os
import re
import sys
from collections import deque
from pathlib import Path
from types import ModuleType

from . import explain

_THREADS = 4
_PIECE = 256 << 20
# With these, the user has chosen how to read, or this machine needs only a part of the weights.
_OWN_CHOICES = re.compile(
    r"--(config|.*load.format|safetensors|weight.loader|nnodes|data.parallel.size.)"
)


def _model(words: list[str]) -> str | None:
    """The model that a server's command line names."""
    if "bench" in words or {"serve", "sglang.launch_server"}.isdisjoint(words):
        return None
    named = dict(zip(words, words[1:], strict=False))
    return named.get("--model-path") or named.get("--model") or named.get("serve")


def _folder(model: str) -> Path:
    if os.path.isdir(model):
        return Path(model)
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    hub = os.environ.get("HF_HUB_CACHE", os.environ.get("HF_HOME", f"{cache}/huggingface") + "/hub")
    repository = Path(hub, "models--" + model.replace("/", "--")).expanduser()
    return repository / "snapshots" / (repository / "refs/main").read_text()


def _weights(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    if not index.exists():
        return [folder / "model.safetensors"]
    return sorted({folder / name for name in json.loads(index.read_bytes())["weight_map"].values()})


def _spare_memory() -> int:
    """Half of what is available, or of a container's limit, so that no file pushes another out."""
    limits = [int(re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[0]) << 10]
    for file in "memory.max", "memory/memory.limit_in_bytes":
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", file).read_text()))
    return min(limits) // 2


def _read(pieces: deque[tuple[Path, int]]) -> None:
    with contextlib.suppress(IndexError, OSError), open(os.devnull, "wb") as nowhere:
        while True:
            path, start = pieces.popleft()
            with path.open("rb") as file:
                os.sendfile(nowhere.fileno(), file.fileno(), start, _PIECE)


def read_weights(_: ModuleType) -> None:
    words = [part for word in sys.orig_argv for part in word.split("=", 1)]
    if sys.modules.keys().isdisjoint({"vllm", "sglang"}) or not (model := _model(words)):
        return
    if own := next(filter(_OWN_CHOICES.match, words), None):
        explain("read-ahead", f"not used, because the command has {own}")
        return
    try:
        files = _weights(_folder(model))
        pieces = [(file, at) for file in files for at in range(0, file.stat().st_size, _PIECE)]
    except OSError:
        explain("read-ahead", "not used, because the model is not in safetensors files here")
        return
    queue = deque(pieces[: _spare_memory() // _PIECE])
    explain("read-ahead", f"reads {len(queue) / len(pieces):.0%} of the weights early")
    # These threads hold no lock, so they need not keep the server from forking.
    for _number in range(_THREADS):
        _thread.start_new_thread(_read, (queue,))
