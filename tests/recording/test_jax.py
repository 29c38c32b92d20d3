"""Real JAX, compiling for the CPU."""

import os

from machine import python

PROGRAM = """
import sys, jax
jax.monitoring.register_event_listener(lambda event, **_: "cache_hits" in event and print("hit"))
print(jax.jit(lambda x: x * float(sys.argv[1]))(3.0))
"""


def test_it_replays_in_another_cache_folder(recorder, server):
    newest = {"PYTHONPATH": os.environ["CUBINET_NEWEST_SITE"], "JAX_PLATFORMS": "cpu"}
    assert recorder.record([*python(PROGRAM), 2], env=newest).stdout == "6.0\n"
    assert server.run([*python(PROGRAM), 2], "--strict", env=newest).stdout == "hit\n6.0\n"
    output, (miss,) = server.misses([*python(PROGRAM), 3], env=newest)
    assert (output, miss["jit"]) == ("9.0\n", "jax")
