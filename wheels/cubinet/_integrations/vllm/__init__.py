"""vLLM's plug-in for serving, which it calls in each of its processes. It does nothing unasked."""

import logging

from cubinet._integrations.serving import is_on

# vLLM shows only what is logged below its own name.
logger = logging.getLogger("vllm.cubinet")


def serve() -> None:
    """With CUBINET_SERVE set, has the models that vLLM loads use cubinet's operators."""
    if not is_on():
        return
    from cubinet._integrations.serving.decisions import reason_for
    from cubinet._integrations.vllm.loading import install

    try:
        install()
    except Exception as error:
        logger.warning("cubinet: took no layer; %s", reason_for(error))
