"""vLLM's plug-in for serving, which it calls in each of its processes. It does nothing unasked."""

import logging

from cubinet._integrations.serving import is_on, untested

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
    from cubinet._integrations.vllm.loading import install

    install()
