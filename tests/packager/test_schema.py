"""The JSON Schema and the command accept the same manifests."""

import copy
import json

import jsonschema
from harness import REPOSITORY

SCHEMA = json.loads((REPOSITORY / "manifest/schema.json").read_text())
SETTINGS = {
    "include_dirs": ["x"],
    "external_include_dirs": ["gone"],
    "pre_include": ["x.h"],
    "defines": {"F(a)": 1},
    "flags": ["-O3"],
    "forbid_spills": True,
}
KERNEL = {
    "name": "k",
    "implementation": "i",
    "source": "scale.cu",
    "entry": "e",
    "matrix": {"a": [1], "b": [{"f": 2}]},
    "targets": ["sm_90"],
    "cuda": ">=12.8, !=13.0",
    "depends": ["scale.cu"],
    "constants": {"c": "1"},
    "aliases": {"z": "1"},
}
PATTERNS = {"a": [1, 2], "exclude": [{"a": 2}], "include": [{"a": 3}]}
TRITON = {"name": "t", "source": "scale.cu", "entry": "e", "compiler": "triton"}
TRITON |= {"signature": {"p": "*fp16"}, "options": {"num_warps": 4}}
FULL = {
    "$schema": "schema.json",
    "name": "set",
    "version": "1",
    "targets": ["sm_90"],
    "kernels": [
        KERNEL | SETTINGS | {"module": "m"},
        KERNEL | {"name": "j", "matrix": PATTERNS},
        TRITON,
    ],
} | SETTINGS

VALUES = [None, True, 90, "", "x", "a\tb", [], [[]], {}, {"a b": 1}]
SPELLINGS = ["9.0a;8.0+PTX", "SM_90A", "90a-real 80-virtual", "compute_80+PTX", "9", "hopper"]
SPELLINGS += [
    ">=80",
    ">= 8.9",
    ">80",
    [">=80"],
    [">=80", "sm_90"],
    "12.8",
    "<13,>12",
    "~12",
    "1.2.3",
]

# What no schema can know: the files that exist, and how the matrix works out.
BEYOND_SCHEMA = ("there is no f", "leave no variant", "needs the key 'a'", "no variant has")


def places(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from places(node[key], (*path, key))


def changed(path, change):
    manifest = parent = json.loads(json.dumps(FULL))
    for key in path[:-1]:
        parent = parent[key]
    change(parent, path[-1])
    return manifest


def mutations():
    for path in places(FULL):
        if path[:2] == ("kernels", 1) and "matrix" not in path:
            continue
        yield changed(path, lambda parent, key: parent.pop(key))
        if isinstance(path[-1], str) and "matrix" not in path[:-1]:
            yield changed(path, lambda parent, key: parent.update({key + "s": parent[key]}))
        for value in VALUES + SPELLINGS * (path[-1] in ("targets", "cuda")):
            if value != 90 or "cuda" not in path:
                yield changed(
                    path, lambda parent, key, v=value: parent.__setitem__(key, copy.copy(v))
                )


def test_the_example_uses_every_key_of_the_schema():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert set(SCHEMA["properties"]) == set(FULL)
    assert set(SCHEMA["definitions"]["kernel"]["properties"]) == {*FULL["kernels"][0], *TRITON}


def test_schema_and_reader_agree(project):
    (project.root / "x").mkdir()
    validator = jsonschema.Draft7Validator(SCHEMA)
    verdicts = []
    for manifest in [FULL, *mutations()]:
        project.write("m.json", json.dumps(manifest))
        with project.start("lock", "m.json", "-o", "lock") as process:
            message = process.communicate()[1]
        valid = validator.is_valid(manifest)
        if not (valid and any(words in message for words in BEYOND_SCHEMA)):
            assert process.returncode == (0 if valid else 1), (message, manifest)
        verdicts.append(valid)
    assert verdicts[0] and 100 < sum(verdicts) < len(verdicts) - 100
