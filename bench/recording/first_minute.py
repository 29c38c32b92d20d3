"""What a server's users see in the minute after its first token, and its speed from then on."""

import random
import statistics
import time
from typing import Any

from servers import Server, prompts
from throughput import speeds

_BATCHES = 30
_SIZES = 1, 1, 2, 3, 5, 8, 13, 24, 40, 64, 100, 200
_TOKENS = 128


def first_minute(server: Server, waits: bool) -> dict[str, Any]:
    """Sends seeded batches with no pause. If it `waits`, the speed is taken after the minute."""
    end, seeded = time.monotonic() + 60, random.Random(0)
    seconds, texts = [], []
    for seed in range(_BATCHES):
        batch = prompts(
            [seeded.randrange(2, 100) for _ in range(seeded.choice(_SIZES))], 100 + seed
        )
        began = time.perf_counter()
        first = server.generate(batch, _TOKENS, logprobs=0, return_token_ids=True)["choices"][0]
        seconds.append(round(time.perf_counter() - began, 3))
        texts.append((batch[0] + first["token_ids"], first["logprobs"]["token_logprobs"]))
    time.sleep(max(end - time.monotonic(), 0) * waits)
    # A sequence that was disturbed while it was decoded would score otherwise as a prompt.
    drifts = [
        statistics.fmean(abs(x - y) for x, y in zip(decoded, again, strict=True))
        for text, decoded in texts
        for again in [server.score(text).prompt[-_TOKENS:]]
    ]
    return {
        "batches": seconds,
        "drift": max(drifts),
        "speeds": list(map(max, speeds(server), speeds(server))),
        "late scores": server.scores(),
    }
