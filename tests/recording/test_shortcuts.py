"""The shortcuts that need no server, and the timeline."""

import py_compile
import re
import sys

import pytest
from cubinet._agent.files import publish
from cubinet._agent.shortcuts.sweep import thinned
from machine import python

# Prints the module's value and file, and the files that Python has compiled.
PROGRAM = """
import os, sys
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(args[1]))
import package.module, own
print(package.module.value(), package.module.value.__code__.co_filename)
print(*(os.path.basename(file) for file in compiled if "/site/" in file or "own" in file))
open(os.environ["CACHE"] + "/kernel", "a").close()
"""


def install(machine, value):
    del machine.env["CUBINET_DISABLE"]
    machine.env |= {"PYTHONPATH": machine.home / "site", "PYTHONDONTWRITEBYTECODE": "1"}
    machine.write("site/package-1.dist-info/RECORD", "")
    machine.write("site/package/__init__.py", "")
    machine.write("own.py", "PASSWORD = 'hunter2hunter2'")
    return machine.write("site/package/module.py", f"def value(): return {value}")


def replay(server, **options):
    return server.run(python(PROGRAM), "--strict", **options).stdout.splitlines()


@pytest.mark.parametrize("has_bytecode", [False, True])
def test_bytecode_serves_at_another_path(recorder, server, has_bytecode):
    source = install(recorder, 1)
    if has_bytecode:
        py_compile.compile(source)
    recorder.record(python(PROGRAM), "--folder", "CACHE")
    source = install(server, 1)
    assert replay(server) == [f"1 {source}", "own.py"]
    assert replay(server, env={"CUBINET_DISABLE": "bytecode"})[1] == "__init__.py module.py own.py"


def test_bytecode_of_another_source_is_not_used(recorder, server):
    install(recorder, 1)
    recorder.record(python(PROGRAM), "--folder", "CACHE")
    source = install(server, 2)
    assert replay(server) == [f"2 {source}", "module.py own.py"]


def test_stale_bytecode_is_not_recorded(recorder, server):
    source = install(recorder, 7)
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    source.write_text("def value(): return 1")
    recorder.record(python(PROGRAM), "--folder", "CACHE")
    install(server, 1)
    assert replay(server)[0].startswith("1 ")


def test_optimised_bytecode_is_kept_apart(recorder, server):
    install(recorder, "__debug__")
    recorder.record(python(PROGRAM), "--folder", "CACHE", env={"PYTHONOPTIMIZE": "1"})
    install(server, "__debug__")
    assert replay(server)[0].startswith("True ")


def test_the_programs_own_files_are_not_recorded(recorder):
    install(recorder, 1)
    recorder.write("stray-1.dist-info/RECORD", "")
    recorder.record(python(PROGRAM), "--folder", "CACHE")
    files = recorder.extracted()
    assert any("package.module" in name for name in files)
    assert not any(b"hunter2" in content for content in files.values())


def test_a_folder_that_a_package_puts_on_the_path_counts_as_installed(recorder):
    install(recorder, 1)
    recorder.write("site/package/more/inner.py", "")
    code = f"{PROGRAM}\nsys.path.append(package.__path__[0] + '/more')\nimport inner"
    recorder.record(python(code), "--folder", "CACHE")
    assert any("/inner." in name for name in recorder.extracted())


def test_an_update_gains_bytecode_though_nothing_is_compiled(recorder):
    install(recorder, 1)
    recorder.record(python(PROGRAM), "--folder", "CACHE", env={"CUBINET_DISABLE": "all"})
    assert ("python", "data", "bytecode") not in recorder.kernels()
    recorder.record(python(PROGRAM), "--base", recorder.archive)
    assert ("python", "data", "bytecode") in recorder.kernels()


def test_bytecode_alone_does_not_make_a_recording_fit(recorder, server):
    install(recorder, 1)
    program = python(PROGRAM.replace('"CACHE"', '"TRITON_CACHE_DIR"'))
    recorder.record(program)
    install(server, 1)
    server.write("site/triton/__init__.py", "__version__ = '0.1'")
    assert "no part of the recording fits" in server.run(program, status=1).stderr


def test_a_program_can_still_use_the_loader_itself(recorded):
    source = install(recorded, 3)
    code = f"""
import importlib.machinery, pathlib
loader = importlib.machinery.SourceFileLoader("module", pathlib.Path("{source}"))
print(loader.get_code(fullname="module").co_names, loader.get_code(None).co_names)
"""
    assert recorded.run(python(code)).stdout == "('value',) ('value',)\n"


def test_an_unknown_shortcut_is_named(recorded):
    done = recorded.run(python("pass"), env={"CUBINET_DISABLE": "gc, grpahs"})
    assert "CUBINET_DISABLE names 'grpahs'" in done.stderr


def test_explain_shows_where_the_time_went(recorded):
    recorded.write("slow.py", "import time; time.sleep(1)")
    program = sys.executable, "-c", "import slow, time; time.sleep(0.5)"
    told = recorded.run(program, "--explain").stderr
    rows = re.findall(r"([\d.]+) s \|[ #]{40}\| (.*)", told)
    assert "the command ended after" in told and rows[0][1] == "fill the caches"
    assert sum(float(took) for took, label in rows if label == "import Python modules") >= 0.9
    assert rows[-1][1] == "other work" and float(rows[-1][0]) >= 0.5
    assert recorded.run(program).stderr == ""


@pytest.mark.parametrize("most", [100, 5000, 16384])
def test_the_thinned_sweep_meets_every_number_of_tiles(most):
    every = list(range(1, most + 1))
    kept = thinned(every)

    def tiles(counts):
        return {tuple(-(-rows // height) for height in range(16, 257, 16)) for rows in counts}

    assert tiles(kept) == tiles(every) and len(kept) <= 1025 + most // 16


def test_a_file_that_cannot_be_written_stops_nothing_and_leaves_nothing(tmp_path):
    (tmp_path / "taken").mkdir()
    publish(str(tmp_path / "taken"), b"plan")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
