"""vLLM's plug-in that replays installed recordings. vLLM calls it in each of its processes."""

import logging

from cubinet._replay import fill_caches, installed_recordings, is_filled

# vLLM shows only what is logged below its own name.
logger = logging.getLogger("vllm.cubinet")


def replay_installed() -> None:
    """Replays the recordings that wheels installed. The first process does it for them all."""
    archives = [] if is_filled() else [str(path) for path in installed_recordings()]
    if not archives or not (replayed := fill_caches(archives, strict=False)):
        return
    used = ", ".join(f"{jit} {count}" for jit, count in replayed.entries.items()) or "nothing"
    logger.log(
        logging.WARNING if replayed.skipped else logging.INFO,
        "cubinet: replaying %d recorded entries (%s)%s",
        sum(replayed.entries.values()),
        used,
        "".join(f"; {reason}" for reason in replayed.skipped),
    )
