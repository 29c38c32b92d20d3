"""Has vLLM copy its tokenizer for its threads while it waits for the engine, and not before."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from unittest.mock import patch

from ..patching import Function, around

# A copy holds the GIL, so it waits this many seconds for the engine to be given its addresses.
_HANDSHAKE = 0.5


def copy_while_waiting(async_llm: Any) -> None:
    from vllm.renderers import base
    from vllm.v1.engine import utils

    make_pool, wait_for_engine = base.maybe_make_thread_pool, utils.wait_for_engine_startup

    @around(async_llm.AsyncLLM, "__init__")
    def construct(
        original: Function, self: Any, vllm_config: Any, *args: Any, **kwargs: Any
    ) -> None:
        # Such a model's processor uses the tokenizer during the wait.
        if vllm_config.model_config.is_multimodal_model:
            original(self, vllm_config, *args, **kwargs)
            return
        put_off: list[Callable[[], Any]] = []

        def make_pool_later(tokenizer: Any, *args: Any, **kwargs: Any) -> Any:
            put_off.append(partial(make_pool, tokenizer, *args, **kwargs))
            return tokenizer  # which vLLM changes in place

        def make_pools(after: float) -> None:
            time.sleep(after)
            while put_off:
                put_off.pop()()

        def wait(*args: Any, **kwargs: Any) -> None:
            with ThreadPoolExecutor(1) as pool:
                copies = pool.submit(make_pools, _HANDSHAKE)
                wait_for_engine(*args, **kwargs)
                copies.result()

        with (
            patch.object(base, "maybe_make_thread_pool", make_pool_later),
            patch.object(utils, "wait_for_engine_startup", wait),
        ):
            original(self, vllm_config, *args, **kwargs)
        make_pools(0)
