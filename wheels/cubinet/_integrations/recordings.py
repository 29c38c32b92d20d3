"""The plug-ins that replay installed recordings. A server calls them in each of its processes."""

import logging

from cubinet._loader.errors import Error
from cubinet._loader.replay import fill_caches, installed_recordings, is_filled, mode


def _replay_installed(logger: logging.Logger) -> None:
    """The first process does it for them all."""
    archives = [] if is_filled() and mode() != "strict" else installed_recordings()
    if not archives or not (replayed := fill_caches(list(map(str, archives)), strict=False)):
        return
    used = ", ".join(f"{jit} {count}" for jit, count in replayed.entries.items()) or "nothing"
    logger.log(
        logging.WARNING if replayed.skipped else logging.INFO,
        "cubinet: replaying %d recorded entries (%s)%s",
        sum(replayed.entries.values()),
        used,
        "".join(f"; {reason}" for reason in replayed.skipped),
    )


def replay_in_vllm() -> None:
    # vLLM shows only what is logged below its own name.
    _replay_installed(logging.getLogger("vllm.cubinet"))


def replay_in_sglang() -> None:
    # SGLang has not set its logging up yet.
    logger = logging.Logger("sglang.cubinet")
    logger.addHandler(logging.StreamHandler())
    try:
        _replay_installed(logger)
    except Error as error:
        # SGLang would log an ordinary exception, and then start cold.
        raise SystemExit(f"cubinet: {error}") from None
