"""After any edit to headers or Python sources, a warm build gives what an empty cache gives.

A case is one edit to one tree. ci/differential runs many more of them.
"""

import json
import random
import re
import shutil
import sys

import pytest
from header_trees import Tree
from python_trees import PythonTree
from seeding import CASES, seeds

TREES = 20 if CASES > 1 else 12
EDITS = 25 if CASES > 1000 else 4
PYTHON_TREES = 2
PYTHON_COST = 20  # of one case, in cases of headers


def outcomes(project, entries, cache):
    """Each entry's artifact or error, and the names of those that were compiled just now."""

    def build(chosen):
        # CUDA's own headers would take most of the time, and are not what is tested.
        project.manifest(*chosen, flags=["-D__CUDA_RUNTIME_H__"])
        words = "-o", project.archive, "--cache-dir", cache, "--keep-going", "--json"
        words += "--python", sys.executable, "--pass-env=PASSED"
        with project.start("build", "m.json", *words) as process:
            out, log = process.communicate()
        assert out, log
        return json.loads(out)["failures"], log

    failures, log = build(entries)
    found = {}
    for failure in failures:
        name = failure["kernel"]
        found[name] = re.search(rf"cubinet: {name} failed (.*?)To reproduce", log, re.DOTALL)[1]
    sound = [entry for entry in entries if entry["name"] not in found]
    if sound:
        assert not failures or not build(sound)[0]
        # The fingerprint never comes from the cache.
        found |= {a["kernel"]: a | {"fingerprint": None} for a in project.extracted()}
    return found, set(re.findall(r"\] (\w+) sm_90: \d+ registers", log))


@pytest.mark.parametrize("seed", seeds(TREES * EDITS))
def test_a_warm_build_equals_a_cold_one(project, seed):
    generator = random.Random(seed)
    trees = {f"t{i}": Tree(project.root / f"t{i}", generator) for i in range(TREES)}
    edits = dict.fromkeys(trees, "none")
    hits = 0
    # This leaves nothing in the cache but the toolkit's digest, which is slow to take.
    project.misses("--cache-dir", project.home / "empty")
    for step in range(1 + EDITS):
        entries = {name: tree.entry() for name, tree in trees.items()}
        warm, compiled = outcomes(project, [*entries.values()], project.cache)
        if step > 0:
            cache = shutil.copytree(project.home / "empty", project.home / f"cold{step}")
            cold = outcomes(project, [*entries.values()], cache)[0]
            for name in trees:
                assert warm[name] == cold[name], f"{name}, after edit {step}: {edits[name]}"
                hits += isinstance(cold[name], dict) and name not in compiled
        edits = {name: tree.edit() for name, tree in trees.items()}
    assert hits >= TREES, "too few hits for the comparison to mean anything"
    shutil.rmtree(project.home)


@pytest.mark.parametrize("seed", seeds(PYTHON_TREES * EDITS * PYTHON_COST))
def test_a_warm_build_of_triton_kernels_equals_a_cold_one(project, seed):
    generator = random.Random(seed)
    trees = [
        PythonTree(project.root / f"t{i}", generator, project.env) for i in range(PYTHON_TREES)
    ]
    outcomes(project, [tree.entry() for tree in trees], project.cache)
    built = 0
    for step in range(EDITS):
        project.env.pop("WITHHELD", None)  # with which nothing builds
        edits = [tree.edit() for tree in trees]
        entries = [tree.entry() for tree in trees]
        warm = outcomes(project, entries, project.cache)[0]
        assert warm == outcomes(project, entries, project.home / f"cold{step}")[0], (step, edits)
        built += sum(isinstance(outcome, dict) for outcome in warm.values())
    assert built >= EDITS, "too few kernels for the comparison to mean anything"
    shutil.rmtree(project.home)
