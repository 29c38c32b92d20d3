"""Real vLLM's key, as far as it can be made with no GPU."""

from machine import python

PROGRAM = """
import os, vllm.envs
from vllm.compilation.compiler_interface import get_inductor_factors
from vllm.usage.usage_lib import is_usage_stats_enabled
print("RESULT", vllm.envs.compile_factors(), get_inductor_factors(), is_usage_stats_enabled())
open(os.environ["CACHE"] + "/a", "a").close()
"""


def test_its_key_holds_no_path_and_its_settings_stay_as_they_are(recorder, server):
    recorded = recorder.with_toolkit().record(python(PROGRAM), "--folder", "CACHE").stdout
    server.with_toolkit().without_compilers().reinstall("torch", "torch")
    replayed = server.run(python(PROGRAM), "--strict").stdout
    assert replayed.split("RESULT")[1] == recorded.split("RESULT")[1]
    assert replayed.endswith("True\n")
