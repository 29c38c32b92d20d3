"""Real vLLM's key and shortcuts, as far as they go with no GPU."""

import pytest
from machine import REPOSITORY, python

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


# Builds the real configuration and engine launcher. With no GPU, the engine can only fail.
START = """
import os, sys, types
sys.path += sys.argv[1:3]
import architectures, hopper
hopper.pretend_for_vllm()
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.common.startup import cli_env_setup
from vllm.model_executor.model_loader import weight_utils
from vllm.v1.engine.core import EngineCoreProc
from vllm.v1.engine.utils import CoreEngineProcManager
from vllm.v1.executor import multiproc_executor, UniProcExecutor
from vllm.v1.worker.gpu_worker import Worker
from vllm.v1.worker.gpu.model_states.default import DefaultModelState
from pathlib import Path

model = architectures.write_model(Path("model"), architectures.QWEN3_30B, "bf16")
cli_env_setup()
config = EngineArgs(str(model), skip_tokenizer_init=True).create_engine_config()
state = object.__new__(DefaultModelState)
runner = types.SimpleNamespace(model_state=state, capture_model=None)
worker = types.SimpleNamespace(
    vllm_config=config, parallel_config=config.parallel_config, rank=0, model_runner=runner
)
print("GRAPHS", Worker.cubinet_answer(worker, "objection"))
engine = CoreEngineProcManager(
    vllm_config=config, local_engine_count=1, start_index=0, local_start_index=0,
    local_client=True, handshake_address="ipc://absent", executor_class=UniProcExecutor,
    collect_stats=False,
).processes[0]
print("ENGINE", type(engine).__name__)
engine.kill()
"""


@pytest.mark.parametrize("method, process", [(None, "ForkProcess"), ("spawn", "SpawnProcess")])
def test_the_shortcuts_know_this_release(recorded, method, process):
    helpers = REPOSITORY / "bench/serving", REPOSITORY / "tests/serving"
    variables = {"VLLM_WORKER_MULTIPROC_METHOD": method, "VLLM_NO_USAGE_STATS": "1"}
    # vLLM's libraries link to more of the driver than the stand-in has.
    stub = recorded.with_toolkit().env["CUDA_HOME"] / "lib64/stubs/libcuda.so"
    (recorded.home / "libcuda.so.1").symlink_to(stub)
    variables["LD_LIBRARY_PATH"] = recorded.home
    done = recorded.run([*python(START), *helpers], "--explain", env=variables)
    assert "GRAPHS no recorded start had these settings" in done.stdout
    assert f"ENGINE {process}" in done.stdout
    assert "is unknown" not in done.stderr


LOAD = """
import types, vllm.config
config = types.SimpleNamespace(engram_config="tables")
vllm.config.get_current_vllm_config_or_none = lambda: config
from vllm.model_executor.model_loader.weight_utils import safetensors_weights_iterator
safetensors_weights_iterator([], False)
config.engram_config = None
safetensors_weights_iterator([], False)
"""


def test_weights_that_may_never_be_read_are_not_copied(recorded):
    notes = recorded.run(python(LOAD), "--explain").stderr
    assert "weights: not used, because the model may leave its n-gram tables" in notes
    assert "weights: not used, because a later load" in notes


# Counts the young objects that each collection has to scan.
IMPORT = """
import gc, sys
if sys.argv[1] == "freeze":
    gc.freeze()
import vllm
frozen, scanned = gc.get_freeze_count(), []
gc.callbacks.append(lambda phase, _: phase == "start" and scanned.append(len(gc.get_objects(0))))
import many
print("RESULT", max(scanned) > 50_000, gc.get_freeze_count() > frozen // 2 > 1000)
scanned.clear()
later = [[] for _ in range(300_000)]
print("LATER", max(scanned) > 50_000)
"""


@pytest.mark.parametrize("own, result", [("none", "False False"), ("freeze", "True True")])
def test_imports_are_not_scanned_and_frozen_objects_stay_frozen(recorded, own, result):
    recorded.write("many.py", "lists = [[] for _ in range(300_000)]")
    done = recorded.run([*python(IMPORT), own], env={"CUBINET_DISABLE": "bytecode"})
    assert done.stdout.endswith(f"RESULT {result}\nLATER True\n")
