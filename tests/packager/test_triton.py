"""Triton as a compiler, and its cache as something to import. Nothing here needs a GPU."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import Project

KERNELS = """import triton
import triton.language as tl

from .helpers import (  # a comment, with a comma
    shifted,
)


@triton.heuristics({"BLOCK": lambda _: 1})
@triton.jit
def scale_rows(p, n, factor, BLOCK: tl.constexpr, MASKED: tl.constexpr = True):
    tl.static_assert(BLOCK < 1000, "too wide")
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = shifted(tl.load(p + at, at < n)) * factor
    tl.store(p + at, values + tl.sum(values), at < n)
"""
HELPERS = """import multiprocessing  # which gives the main script a second name

import installed
import triton


@triton.jit
def shifted(x):
    return x + installed.OFFSET + 1
"""
INSTALLED = "import triton.language as tl\n\nOFFSET = tl.constexpr({})\n"
ENTRY = {
    "name": "scale",
    "compiler": "triton",
    "source": "ops/kernels.py",
    "entry": "scale_rows",
    "signature": {"p": "*{type}:16", "n": "i32", "factor": "fp32"},
    "defines": {"BLOCK": "{block}"},
    "options": {"num_warps": 2},
    "constants": {"tile": "2 * BLOCK"},
    "matrix": {"type": ["fp16"], "block": [128]},
}
PYTHON = "--python", sys.executable


def prepared(project, targets=("sm_90a",), **keys):
    project.write("ops/__init__.py", "")
    project.write("ops/kernels.py", KERNELS)
    project.write("ops/helpers.py", HELPERS)
    project.write("outside/installed.py", INSTALLED.format(2))
    project.manifest(
        ENTRY | keys, targets=targets, external_include_dirs=["outside"], defines={"FOR_NVCC": 1}
    )
    project.env |= {"CUDA_HOME": "", "PATH": str(project.home)}  # no nvcc
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("triton"))
    prepared(
        project,
        ["sm_90a", "sm_100", "compute_80"],
        matrix={"type": ["fp16", "fp32"], "block": [128]},
    )
    project.build(*PYTHON, "--lock", "out.lock")
    return project


def test_artifacts_have_what_a_launch_needs(built):
    artifacts = built.artifacts()
    assert [a["target"] for a in artifacts] == ["compute_80", "sm_100", "sm_90a"] * 2
    for artifact, pointer in zip(artifacts, ["__half*"] * 3 + ["float*"] * 3, strict=True):
        assert artifact["argument_types"] == [pointer, "int", "float"]
        assert artifact["argument_sizes"] == [8, 4, 4]
        assert artifact["constants"] == {"shared_memory": 8, "threads": 64, "tile": 256}
    assert built.lock() == (built.root / "out.lock").read_text()
    assert not list(built.root.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("capability", "target"), [("9.0", "sm_90a"), ("10.3", "sm_100"), ("8.6", "compute_80")]
)
def test_each_target_loads(built, capability, target):
    env = {
        "LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"],
        "CUBINET_STAND_IN": f"cc={capability}",
    }
    loaded = built.json("load", built.archive, "--lock", "out.lock", env=env)["artifacts"]
    assert [artifact["target"] for artifact in loaded] == [target] * 2


def test_shards_built_elsewhere_merge_into_the_same_bytes(built, tmp_path):
    moved = Project(tmp_path, "another place")
    shutil.copytree(built.root, moved.root, dirs_exist_ok=True)
    moved.run("build", "m.json", *PYTHON, "--shard=1/2", "-o", "1")
    moved.run("build", "m.json", *PYTHON, "--shard=2/2", "-o", "2", "--cache-dir", built.cache)
    moved.run("merge", "1", "2", "-o", "merged")
    assert (moved.root / "merged").read_bytes() == built.archive.read_bytes()


def test_dump(built):
    shown = built.run(
        "dump", "m.json", *PYTHON, "--kernel=scale", "--param=type=fp16", "--targets=sm_90a"
    ).stdout
    assert "*fp16:16" in shown and ".entry scale_rows" in shown
    assert any("//## File" in line and "installed.OFFSET" in line for line in shown.splitlines())


def test_the_key_covers_every_import_and_the_lock_your_own(project):
    prepared(project)
    first, lock = project.built(*PYTHON), project.lock()
    assert project.build(*PYTHON)["cached"] == 1
    project.write("outside/installed.py", INSTALLED.format(3))
    assert project.misses(*PYTHON)[0]["reasons"] == ["outside/installed.py changed"]
    assert project.built(*PYTHON) != first and project.lock() == lock
    project.write("ops/helpers.py", HELPERS.replace("+ 1", "+ 5"))
    assert project.misses(*PYTHON)[0]["reasons"] == ["ops/helpers.py changed"]
    assert project.lock() != lock


def test_a_computed_import_must_be_listed(project):
    for depends in [], ["tuning.py"]:
        prepared(project, depends=depends)
        project.write("tuning.py", "")
        project.write("ops/__init__.py", "__import__('tun' + 'ing')")
        if depends:
            project.build(*PYTHON)
        else:
            assert "tuning.py, which no import statement" in project.refused(*PYTHON)


def test_each_mistake_is_named_with_its_variant(project):
    right = {"entry": "scale_rows", "type": "*fp16", "block": 128}
    wrong = [{"entry": "tl"}, {"type": "half *"}, {"block": 1024}]
    matrix = {"include": [right, *(right | change for change in wrong)]}
    prepared(
        project, matrix=matrix, entry="{entry}", signature=ENTRY["signature"] | {"p": "{type}"}
    )
    message = project.refused(*PYTHON, "--keep-going")
    for words in "3 of 4", "not a @triton.jit", "'half *' is not a type", "too wide", "--python":
        assert words in message


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"defines": {}}, "'BLOCK' needs a type in `signature`, or a value in `defines`"),
        ({"options": {"num_wraps": 4}}, "no option 'num_wraps'"),
        ({"flags": ["-O3"]}, "is for entries whose `compiler` is nvcc"),
    ],
)
def test_what_cannot_be_built_or_launched_is_refused(project, keys, message):
    assert message in prepared(project, **keys).refused(*PYTHON)


def test_several_blocks_for_a_program_are_refused(project):
    prepared(project, options={"num_ctas": 2}, defines={"BLOCK": 512})
    project.write("ops/kernels.py", KERNELS.replace(" + tl.sum(values)", ""))
    assert "needs num_ctas above 1" in project.refused(*PYTHON)


def test_a_python_without_triton(project):
    bare = project.script("python", f'exec {sys.executable} -S "$@"')
    assert "has no Triton" in prepared(project).refused("--python", bare)
    assert "--python" in project.refused()


def test_a_triton_cache_is_imported_as_launchable_variants(project):
    prepared(project)
    code = """import triton
from triton.backends.compiler import GPUTarget
from ops.kernels import scale_rows
for kind, warps in ("*fp16", 2), ("*bf16", 4):
    types = {"p": kind, "n": "constexpr", "factor": "fp32"}
    types |= {"BLOCK": "constexpr", "MASKED": "constexpr"}
    values, hints = {"n": 1, "BLOCK": 128, "MASKED": True}, {(0,): [["tt.divisibility", 16]]}
    source = triton.compiler.ASTSource(scale_rows.fn, types, values, hints)
    triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps})"""
    env = os.environ | {"TRITON_CACHE_DIR": str(project.root / "jit"), "PYTHONPATH": "outside"}
    subprocess.run([sys.executable, "-c", code], cwd=project.root, env=env, check=True)
    project.run("import", "jit", "-o", project.archive)
    artifacts = project.artifacts()
    assert len({a["implementation"] for a in artifacts}) == 2
    assert sorted(
        (
            a["kernel"],
            a["params"]["num_warps"],
            a["constants"]["threads"],
            a["target"],
            *a["argument_types"],
        )
        for a in artifacts
    ) == [
        ("scale_rows", warps, 32 * warps, target, pointer, "float")
        for warps, pointer in [(2, "__half*"), (4, "__nv_bfloat16*")]
        for target in ("compute_90a", "sm_90a")
    ]


STORE = """import json, os, pathlib
import triton, triton.language as tl

HERE = pathlib.Path(__file__).parent

def read(name):
    return json.loads((HERE / name).read_text())

def lazy():
    import tuning
    return tuning.VALUE

@triton.jit
def store(p, VALUE: tl.constexpr):
    tl.store(p, VALUE)
"""


def storing(project, value, code="", **keys):
    """A kernel that stores the expression `value`, which its constant shows."""
    project.write("src/k.py", STORE + code)
    entry = {"name": "k", "compiler": "triton", "source": "src/k.py", "entry": "store"}
    entry |= {"signature": {"p": "*i32"}, "defines": {"VALUE": value}}
    project.manifest(entry | {"constants": {"value": "VALUE"}} | keys, targets=["compute_90a"])


def stored(project, *words, **options):
    project.build(*PYTHON, *words, **options)
    return project.constants("value")[0]


@pytest.mark.parametrize(
    ("value", "code"), [("FIRST", "FIRST, _ = read('a'), read('b')"), ("read('a')", "")]
)
def test_files_in_depends_that_swap_contents(project, value, code):
    storing(project, value, code, depends=["src/a", "src/b"])
    locks = set()
    for first, second in ("1", "2"), ("2", "1"):
        project.write("src/a", first)
        project.write("src/b", second)
        assert stored(project) == int(first)
        locks.add(project.lock())
    assert len(locks) == 2 and project.misses(*PYTHON) == []


@pytest.mark.parametrize(
    ("value", "code"), [("SUM", "SUM = read('a') + read('../b')"), ("read('a') + read('../b')", "")]
)
def test_every_data_file_that_depends_lacks_is_named_at_once(project, value, code):
    storing(project, value, code)
    project.write("src/a", "1")
    project.write("b", "2")
    assert "Python read b, src/a, which" in project.refused(*PYTHON)


@pytest.mark.parametrize("when", ["import", "compile"])
def test_a_variable_that_the_source_reads_must_be_passed(project, when):
    value = "int(os.environ.get('TILE', 1))"
    storing(project, *(("TILE", f"TILE = {value}") if when == "import" else (value,)))
    assert stored(project) == 1
    assert "--pass-env TILE" in project.refused(*PYTHON, env={"TILE": "2"})
    assert stored(project, "--pass-env=TILE", env={"TILE": "2"}) == 2


def test_a_variable_by_which_triton_changes_the_code_must_be_passed(project):
    prepared(project)
    env = {"TRITON_DEFAULT_FP_FUSION": "0"}
    assert "Triton reads TRITON_DEFAULT_FP_FUSION" in project.refused(*PYTHON, env=env)
    assert project.built(*PYTHON, "--pass-env", *env, env=env) != project.built(*PYTHON)


@pytest.mark.parametrize(
    ("value", "code"),
    [("lazy()", ""), ("COUNT", "COUNT = len(os.listdir(HERE / '../outside'))")],
)
def test_inputs_that_no_file_of_the_import_shows(project, value, code):
    storing(project, value, code, external_include_dirs=["outside"])
    for count in 1, 2:
        project.write("outside/tuning.py", f"VALUE = {count}")
        assert stored(project) == count
        project.write("outside/another", "")


DECLARING = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@triton.jit(debug=True, do_not_specialize=["n"])
def checked(p: tl.const, n):
    tl.device_assert(tl.load(p) < n, "too large")

@gluon.jit
def in_gluon(p, n):
    gl.store(p + gl.arange(0, 128, layout=gl.BlockedLayout([1], [32], [4], [0])), n)

@triton.jit
def wide(p, n: tl.int64): pass

@triton.jit
def tiled(p, n, EVEN: tl.constexpr = True): pass

guessed = triton.heuristics({"EVEN": lambda given: given["n"] % 2 == 0})(tiled)
tuned = triton.autotune([triton.Config({}, num_warps=8)], [])(tiled)
hooked = triton.autotune([triton.Config({}, pre_hook=print)], [])(tiled)
"""


def declaring(project, *functions, **keys):
    keys |= {"signature": {"p": "*i32", "n": "i32:16"}, "matrix": {"f": functions}}
    storing(project, "", DECLARING, entry="{f}", defines={}, constants={}, **keys)


def test_what_a_function_declares_is_honoured(project):
    declaring(project, "checked", "in_gluon")
    project.build(*PYTHON)
    checked, in_gluon = project.extracted()
    assert b"assertfail" in checked["code"] and checked["argument_types"] == ["const int*", "int"]
    assert b"st.global" in in_gluon["code"] and b"assertfail" not in in_gluon["code"]


def test_what_a_function_declares_is_not_passed_over(project):
    declaring(project, "wide", "guessed", "tuned", "hooked")
    message = project.refused(*PYTHON, "--keep-going")
    for words in "4 of 4", "declares 'n' as i64", "choose 'EVEN'", "choose 'num_warps'", "pre_hook":
        assert words in message
