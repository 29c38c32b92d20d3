"""What people type in a manifest, and what they are told when it is wrong."""

import json
import re

import pytest
from harness import kernel


def mistakes(project):
    return project.run("lock", "m.json", "-o", "lock", status=1).stderr


def variants(project):
    return [miss["params"] for miss in project.misses()]


def test_any_way_of_saving_gives_the_same_archive(project):
    path = project.manifest(kernel(name="échelle"), name="données")
    text, expected = path.read_text(), project.built()
    content = json.loads(text)
    for saved in [
        "\ufeff" + text,
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "// a comment\n" + text.replace("[", "[ /* é, ] */") + "\n// and no line end",
        json.dumps(content, separators=(",", ":")),
        json.dumps(content, indent="\t", sort_keys=True),
        json.dumps({"$schema": "schema.json"} | content),
    ]:
        project.write("m.json", saved)
        assert project.built() == expected, saved


def test_sources_saved_on_windows_give_the_same_lock_and_archive(project):
    lock, archive = project.lock(), project.built()
    source = (project.root / "scale.cu").read_text()
    project.write("scale.cu", "\ufeff" + source.replace("\n", "\r\n"))
    assert (project.lock(), project.clean()) == (lock, archive)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{\n "name": "a",\n}', r"m.json:3:1: .*trailing comma"),
        ('{"kernels": [1,\n]}', r"m.json:2:1: .*trailing comma"),
        ('{"name": "a",\n "name": "b"}', r"m.json:2:\d+: \$.name: the key 'name' is repeated"),
        ("{'name': 'a'}", r"m.json:1:2: "),
        ('{\n"name": “a”}', r"m.json:2:\d+: "),
        ('{"name": "a"} {}', r"m.json:1:15: .*expected end of input"),
        ('{"name": "a" /* ', r"m.json:1:\d+: .*comment"),
        ("[]", r"must be an object, not a list"),
        ("", r"A manifest is JSON"),
        ('{"name": "é"}'.encode("latin-1"), r"saved as UTF-8"),
        ('{"name": "a"}'.encode("utf-16"), r"saved as UTF-8"),
        ('{"name": "a"}'.encode("utf-16-le"), r"saved as UTF-8"),
        ('{"name": "a"}\0{}', r"m.json:1:14: .*saved as UTF-8"),
    ],
)
def test_syntax_errors_have_a_position(project, text, expected):
    project.write("m.json", text)
    assert re.search(expected, mistakes(project))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"defins": {}}, "$.kernels[0].defins: unknown key 'defins'. Did you mean 'defines'?"),
        ({"flags": "-O3"}, "$.kernels[0].flags: must be a list, not a string"),
        ({"name": 3}, "$.kernels[0].name: must be a string, not a number"),
        ({"name": " "}, "is empty"),
        ({"name": "a\nb"}, "must be one line"),
        ({"entry": "scale<{kk}>"}, "{kk} is not an axis of scale[k=2]. Did you mean 'k'?"),
        ({"constants": {"c": "{j}"}}, "$.kernels[0].constants.c: {j} is not an axis"),
        ({"defines": {"D": "{k.x}"}}, "$.kernels[0].defines.D: {k.x} is not an axis"),
        ({"defines": {"A B": 1}}, "'A B' is not a macro name"),
        ({"defines": {"A": None}}, "not null"),
        ({"source": "scal.cu"}, "no file 'scal.cu'; paths are relative to the manifest. Did you"),
        ({"source": "sub\\scale.cu"}, "Write / for \\"),
        ({"source": "."}, "there is no file '.'"),
        ({"depends": ["gone.h"]}, "$.kernels[0].depends[0]: there is no file 'gone.h'"),
        ({"include_dirs": ["gone"]}, "there is no folder 'gone'"),
        ({"flags": ["-Igone"]}, "there is no folder 'gone'"),
        ({"matrix": {"k": [2, 2]}}, "the variant [k=2] is repeated"),
        ({"matrix": {"k": [2], "include": [{"k": "2"}]}}, "the variant [k=2] is repeated"),
        ({"matrix": {"k": []}}, "the axis is empty"),
        ({"matrix": {"k": 2}}, "$.kernels[0].matrix.k: must be a list"),
        ({"matrix": {"k": [[2]]}}, "$.kernels[0].matrix.k[0]: must be a string, a number"),
        ({"matrix": {"k": [2], "exclude": [{"k": 2}]}}, "leave no variant"),
        ({"matrix": {"k": [2], "exclude": [{"kk": 2}]}}, "unknown key 'kk'. Did you mean 'k'?"),
        ({"matrix": {"k": [2, 3], "exlcude": [{"k": 2}]}}, "Did you mean 'exclude'?"),
        ({"matrix": {"k": [2], "j": [1], "include": [{"k": 3}]}}, "needs the key 'j'"),
        ({"targets": ["sm_9O"]}, "$.kernels[0].targets: 'sm_9O' is not a target"),
        ({"targets": []}, "no target is given"),
        ({"cuda": "~12"}, "'~12' is not a condition"),
        ({"forbid_spills": "yes"}, "must be true or false"),
        ({"flags": ["-rdc=true"]}, "relocatable device code"),
        ({"flags": ["-gencode arch=compute_90,code=sm_90"]}, "Name architectures in `targets`"),
        ({"flags": ["-Xcompiler=-include,x.h"]}, "List the header in `pre_include`"),
        ({"flags": ["-Xcompiler=@more"]}, "names a file of flags"),
        ({"flags": ["-Xptxas"]}, "needs a value"),
        ({"flags": ["-std=`id`"]}, "through a shell"),
    ],
)
def test_mistakes_name_their_place_and_fix(project, keys, expected):
    project.manifest(kernel(**keys))
    message = mistakes(project)
    assert expected in message
    assert re.search(r"m\.json:\d+:\d+: \$", message)


def test_mistakes_come_all_at_once_in_order(project):
    project.write(
        "m.json",
        """{"nmae": "set",
 "targets": ["hopper"],
 "kernels": [
  {"name": "a", "source": "gone.cu", "entry": "a"},
  {"name": "a", "source": "scale.cu", "entry": "a<{n}>"}]}""",
    )
    assert re.findall(r"m.json:(\d+):\d+: (\S+):", mistakes(project)) == [
        ("1", "$"),
        ("1", "$.nmae"),
        ("2", "$.targets"),
        ("4", "$.kernels[0].source"),
        ("5", "$.kernels[1]"),
        ("5", "$.kernels[1].entry"),
    ]


def test_a_missing_manifest_or_a_folder(project):
    assert "cannot read x.json: No such file" in project.run("plan", "x.json", status=1).stderr
    assert "Is a directory" in project.run("plan", ".", status=1).stderr


def test_matrix_is_the_product_less_exclusions_plus_inclusions(project):
    tile = [{"m": 1, "n": 2}, {"m": 3, "n": 2}]
    matrix = {
        "k": [1, "x"],
        "tile": tile,
        "exclude": [{"k": "x", "tile": {"m": 3}}, {"k": 7}],
        "include": [{"k": True, "tile": {"m": 0.5}}],
    }
    project.manifest(kernel(matrix=matrix))
    assert variants(project) == [
        {"k": 1, "tile": tile[0]},
        {"k": 1, "tile": tile[1]},
        {"k": "x", "tile": tile[0]},
        {"k": True, "tile": {"m": 0.5}},
    ]
    assert project.run("plan", "m.json").stderr.count("this exclusion matches no variant") == 1


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("9.0a;10.0a;8.0+PTX", "sm_90a sm_100a sm_80 compute_80"),
        ("90a 100a", "sm_90a sm_100a"),
        ("sm90a", "sm_90a"),
        ("SM_90A", "sm_90a"),
        ("90a-real;80-virtual", "sm_90a compute_80"),
        ("80", "sm_80 compute_80"),
        (" 8.6, 12.0f;\n", "sm_86 sm_120f"),
        ("9.0a+ptx,sm_90a", "sm_90a compute_90a"),
    ],
)
def test_targets_as_pytorch_and_cmake_spell_them(project, typed, expected):
    found = {miss["target"] for miss in project.misses("--targets", typed)}
    assert found == set(expected.split())
    project.manifest(targets=typed.strip())
    assert {miss["target"] for miss in project.misses()} == found


@pytest.mark.parametrize("token", ["all", "9", "9.0b", "sm_", "+PTX", "compute_80-real"])
def test_no_target_is_dropped(project, token):
    assert f"'{token}' is not a target" in project.refused("--targets", f"9.0;{token}", status=2)


def test_kernels_are_built_where_their_targets_and_toolkit_allow(project):
    project.manifest(
        kernel([1], implementation="exact", targets=["sm_90a"]),
        kernel([1], implementation="floor", targets=">=8.9", cuda=">=12.0, !=12.1"),
        kernel([1], implementation="old", cuda="<12"),
        targets=["sm_80", "sm_90a", "compute_90"],
    )
    assert {(miss["implementation"], miss["target"]) for miss in project.misses()} == {
        ("exact", "sm_90a"),
        ("floor", "sm_90a"),
        ("floor", "compute_90"),
    }
    warnings = project.run("plan", "m.json").stderr
    assert "skipping kernel 'scale/old': it needs CUDA <12" in warnings
    assert "nothing is built for sm_80" in warnings


def test_nothing_to_build_is_an_error(project):
    project.manifest(kernel(targets=["sm_100a"]))
    assert "nothing to build" in project.refused()
    project.manifest(kernel(cuda=">=99"))
    assert "nothing to build" in project.refused()
    project.manifest(kernels=[])
    assert "nothing to build" in project.refused()
    assert "no target is given" in project.refused("--targets", "", status=2)
    project.write("m.json", json.dumps({"name": "set", "kernels": [kernel()]}))
    assert "names no targets" in project.refused()


def test_an_alias_is_the_same_as_its_text(project):
    project.manifest(kernel(constants={"twice": "2 * {k}"}))
    written_out = project.lock()
    aliased = {"entry": "scale<{n}>", "constants": {"twice": "2 * {n}"}}
    project.manifest(kernel(aliases={"n": "{k}"}, **aliased))
    assert project.lock() == written_out
    project.manifest(kernel(aliases={"n": "{m}", "m": "{k}"}, **aliased))
    assert "may use only axes" in mistakes(project)
