"""Has vLLM's engine capture its missing CUDA graphs between steps, one at a time (graphs.py).

An idle engine captures them all. A busy one captures only those that its batches keep missing, and
spends at most a third of its time on that.
"""

import threading
import time
from typing import Any

from ..command import report
from ..patching import Function, around
from . import explain

_TURN = object()  # a type of request, which the engine puts off until its step is complete
_ENGINE_MEMBERS = {
    "_handle_client_request",
    "deferred_step",
    "has_work",
    "input_queue",
    "is_running",
    "is_scheduler_paused",
    "num_executed_steps",
}
_FEWEST_MISSES = 8  # for which a busy engine stops
_PAUSE = 0.4  # seconds, at least, between a busy engine's turns
_TIMEOUT = 300  # seconds, after which one rank is taken to wait for another that has failed
_QUIET_START = 5  # seconds in which the first request is expected


def _ask(engine: Any, *question: Any, timeout: float | None = None) -> list[Any]:
    # A lambda travels by value, so even a worker that has no agent can answer.
    answers: list[Any] = engine.collective_rpc(
        lambda worker, *words: getattr(worker, "cubinet_answer", lambda *_: "a rank has no agent")(
            *words
        ),
        timeout,
        question,
    )
    return answers


class Turns:
    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self._steps = 0
        self._quiet_until = time.monotonic() + _QUIET_START
        self._handle_request = engine._handle_client_request
        engine._handle_client_request = self._handle
        self._come_back(_PAUSE)

    def _come_back(self, pause: float) -> None:
        timer = threading.Timer(pause, self._engine.input_queue.put, [(_TURN, None)])
        timer.daemon = True
        timer.start()

    def _handle(self, *request: Any) -> None:
        if request[0] is not _TURN:
            self._handle_request(*request)
        elif self._engine.is_running():
            self._take_turn()

    def _take_turn(self) -> None:
        engine, began = self._engine, time.monotonic()
        is_busy = engine.num_executed_steps != self._steps or engine.has_work()
        self._steps = engine.num_executed_steps
        is_early = self._steps == 0 and began < self._quiet_until
        if is_early or engine.deferred_step is not None or engine.is_scheduler_paused():
            self._come_back(_PAUSE)
            return
        left = _ask(engine, "capture_next", _FEWEST_MISSES if is_busy else 0, timeout=_TIMEOUT)
        if error := next((each for each in left if isinstance(each, str)), None):
            text = f"a CUDA graph cannot be captured: {error}. Start with CUBINET_DISABLE=graphs."
            if len(left) > 1:  # whose exchanges may now be out of step
                raise RuntimeError(f"cubinet: {text}")
            report("warning", f"{text} Until then, some batches are padded more.")
        elif left[0] > 0:
            self._come_back(max(_PAUSE, 2 * (time.monotonic() - began)) if is_busy else 0)


def defer_graphs(core: Any) -> None:
    served = core.EngineCoreProc
    # The constructor sets some of the members only after the warm-up.
    constructed = core.EngineCore.__init__.__code__.co_names

    @around(core.EngineCore, "_initialize_kv_caches")
    def warm_up(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        if type(self) is served and _ENGINE_MEMBERS.issubset([*dir(self), *constructed]):
            objection = next(filter(None, _ask(self, "objection")), "")
        else:
            objection = "this kind or release of the engine is unknown"
        explain("graphs", f"not used, because {objection}" if objection else "defers CUDA graphs")
        if objection:
            return original(self, *args, **kwargs)
        _ask(self, "defer")
        result = original(self, *args, **kwargs)
        Turns(self)
        return result
