"""Triton: keeps all tuning, and finds host libraries at any install path."""

import json
import os
from collections.abc import Callable
from typing import Any

from ..command import jit_of, report
from ..digests import digest
from ..files import portable
from ..patching import Function, around


def report_compiles(compiler: Any) -> None:
    @around(compiler.ASTSource, "make_ir")
    def make_ir(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        if not jit_of(cache := compiler.knobs.cache.dir):
            report("work", "triton", "kernel", self.name, f"the command moved its cache to {cache}")
        return original(self, *args, **kwargs)


def _survives_json(key: tuple[Any, ...], configs: list[Any]) -> bool:
    plain = [list(key), *map(vars, configs)]
    try:
        return bool(key) and bool(json.loads(json.dumps(plain)) == plain)
    except (TypeError, ValueError):
        return False


def cache_tuning(autotuner: Any) -> None:
    """Triton's cache of tuning is off by default, and skips or fails on what is not plain JSON."""
    knobs, tuner = autotuner.knobs, autotuner.Autotuner

    @around(tuner, "check_disk_cache")
    def look_up(
        original: Function,
        self: Any,
        tuning_key: tuple[Any, ...],
        configs: list[Any],
        bench_fn: Callable[[], None],
    ) -> Any:
        if _survives_json(tuning_key, configs):
            return original(self, tuning_key, configs, bench_fn)
        kernel = self.fn
        while not hasattr(kernel, "cache_key"):
            kernel = kernel.fn
        target = autotuner.driver.active.get_current_target()
        factors = autotuner.triton_key(), target, kernel.cache_key, tuning_key, *map(str, configs)
        cache = autotuner.get_cache_manager(digest(*factors))
        name = f"{self.base_fn.__name__[:150]}.autotune.json"
        if path := cache.get_file(name):
            with open(path) as file:
                timings = dict(zip(configs, json.load(file), strict=True))
            self.cache[tuning_key] = min(timings, key=timings.__getitem__)
            self.configs_timings = timings
            return True
        bench_fn()
        timed = [self.configs_timings[config] for config in configs]
        cache.put(json.dumps(timed, default=lambda array: array.tolist()), name, binary=False)
        return False

    @around(tuner, "__init__")
    def create(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if "TRITON_CACHE_AUTOTUNING" not in os.environ and not knobs.runtime.interpret:
            self.cache_results = True

    @around(tuner, "_bench")
    def time_config(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        if not self.cache_results:
            report("work", "triton", "tuning", self.base_fn.__name__, "its cache of tuning is off")
        return original(self, *args, **kwargs)


def hook_host_keys(build: Any) -> None:
    """From Triton 3.8 on, a host library's key holds the folders of Triton and of the driver."""
    if not hasattr(build, "_get_cache_manager"):
        return

    @around(build, "_get_cache_manager")
    def find_cache(original: Function, src: bytes, config: dict[str, list[str] | None]) -> Any:
        # A recording that was made without this hook has the library under Triton's own key.
        own = original(src, config)
        if os.listdir(getattr(own, "cache_dir", "/")):
            return own
        words = {
            name: [portable(word) for word in given if not os.path.exists(f"{word}/libcuda.so.1")]
            for name, given in config.items()
            if given is not None
        }
        return original(src, words)
