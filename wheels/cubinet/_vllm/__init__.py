"""vLLM's plug-ins, which it calls in each of its processes. Neither does anything unasked."""

import logging

from cubinet._replay import fill_caches, installed_recordings, is_filled
from cubinet._serving import is_on, untested

# vLLM shows only what is logged below its own name.
logger = logging.getLogger("vllm.cubinet")

TESTED = ("0.26", "0.35")


def serve() -> None:
    """With CUBINET_SERVE set, has the models that vLLM loads use cubinet's operators."""
    if not is_on():
        return
    if reason := untested("vLLM", TESTED):
        logger.warning("cubinet: took no layer; %s", reason)
        return
    from cubinet._vllm.loading import install

    install()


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
