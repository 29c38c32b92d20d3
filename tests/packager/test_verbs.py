"""The verbs that read archives, and those that diagnose."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from harness import NVCC, SCALE, WHEEL_TOOLS, kernel, sections

STAND_IN = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}


def select(project, capability, *words, driver="99.0", **options):
    return project.json("select", *words, "--cc", capability, "--driver", driver, **options)


def chosen(result):
    return [(row["kernel"], row["params"].get("k"), row["target"]) for row in result["chosen"]]


def test_usage(project):
    assert re.fullmatch(r"cubinet \d+\.\d+\.\d+\n", project.run("--version").stdout)
    assert "--keep-going" in project.run("build", "--help").stdout
    assert "Did you mean 'build'?" in project.run("biuld", status=2).stderr
    for words in ([], ["ls"], ["build", "m.json"], ["plan", "m.json", "--profile", "fast"]):
        assert project.run(*words, status=2).stdout == ""
    for option in ("-j0", "-j-1", "-jmany", "--unknown"):
        project.refused(option, status=2)
    project.run("build", "m.json", "-o", "", status=2)
    project.run("extract", "a", "-o", "", status=2)


def test_ls(sample):
    listing = sample.json("ls", sample.archive)
    assert (listing["name"], listing["version"], len(listing["artifacts"])) == ("set", "1.0", 9)
    fill, scale = listing["artifacts"][0], listing["artifacts"][-1]
    assert (fill["implementation"], fill["symbol"], fill["argument_sizes"]) == (
        "plain",
        "fill",
        [8, 8, 1],
    )
    assert (scale["params"], scale["constants"]) == ({"k": 3}, {"shared_memory": 120 * 1024})
    assert "scale[k=3]" in sample.run("ls", sample.archive).stdout


def test_extract(sample):
    for artifact in sample.extracted():
        assert len(artifact["code"]) == artifact["size"]
        if artifact["target"] == "compute_80":
            assert re.findall(rb"\.entry (\w+)", artifact["code"]) == [artifact["symbol"].encode()]
        else:
            code = [name for name in sections(artifact["code"]) if name.startswith(".text.")]
            assert code == [".text." + artifact["symbol"]]
    suffixes = sorted(path.suffix for path in (sample.home / "extracted").iterdir())
    assert suffixes == [".cubin"] * 6 + [".ptx"] * 3


def test_verify_finds_any_damage(project, sample):
    assert project.json("verify", sample.archive) == {"ok": True, "faults": []}
    whole = sample.archive.read_bytes()
    damaged = [whole + b"\0", b""]
    for at in random.Random(0).sample(range(len(whole)), 60):
        damaged += [whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]]
    paths = [str(project.write(f"{i}.cubinet", content)) for i, content in enumerate(damaged)]
    faults = project.json("verify", *paths, status=1)["faults"]
    assert {fault["archive"] for fault in faults} == set(paths)


@pytest.mark.parametrize("verb", [["ls"], ["verify"], ["extract", "-o", "x"]])
def test_what_is_no_archive(project, verb):
    assert "m.json: not a cubinet archive" in project.run(*verb, "m.json", status=1).stderr
    assert "gone" in project.run(*verb, "gone", status=1).stderr
    assert "cubinet: ." in project.run(*verb, ".", status=1).stderr


def test_select(sample):
    for capability, target in [("9.0", "sm_90a"), ("sm_100", "sm_100a"), ("10.3", "compute_80")]:
        result = select(sample, capability, sample.archive)
        assert chosen(result) == [
            ("fill", None, target),
            ("scale", 2, target),
            ("scale", 3, target),
        ]
        assert {row["archive"] for row in result["chosen"]} == {str(sample.archive)}
        assert len(result["skipped"]) == 6 and all(row["reason"] for row in result["skipped"])
    assert ("scale", 3, "compute_80") not in chosen(select(sample, "8.6", sample.archive))
    assert (
        len(
            chosen(
                select(sample, "9.0", sample.archive, "--shared-memory", "64", "--require", "fill")
            )
        )
        == 1
    )


def test_select_fails_where_start_up_would(sample):
    assert select(sample, "7.5", sample.archive, status=1)["chosen"] == []
    assert select(sample, "9.0", sample.archive, driver="11.8", status=1)["chosen"] == []
    select(sample, "9.0", sample.archive, "--require", "fill,absent", status=1)
    select(sample, "10.3", sample.archive, "--strict", status=1)
    sample.run("select", sample.archive, "--cc", "hopper", "--driver", "13.0", status=2)
    message = sample.run("select", sample.archive, "--cc=9.0", "--driver=580.65", status=2).stderr
    assert "not a CUDA version" in message


def test_select_passes_over_a_stale_archive(project, sample):
    project.build("--lock", "lock", "--targets", "sm_90")
    result = select(project, "9.0", sample.archive, project.archive, "--lock", "lock")
    assert chosen(result) == [("scale", 2, "sm_90"), ("scale", 3, "sm_90")]
    assert any("stale" in row["reason"] for row in result["skipped"])
    select(project, "9.0", sample.archive, "--lock", "lock", status=1)


@pytest.mark.parametrize(("device", "counts"), [("9.0", (3, 0)), ("10.3", (0, 3))])
def test_load(sample, device, counts):
    env = STAND_IN | {"CUBINET_STAND_IN": f"cc={device}"}
    result = sample.json("load", sample.archive, "--lock", "out.lock", env=env)
    assert (result["cubins"], result["ptx"]) == counts
    assert [artifact["kernel"] for artifact in result["artifacts"]] == ["fill", "scale", "scale"]
    assert "device 1" in sample.run("load", sample.archive, "--device=1", env=env, status=1).stderr
    sample.run("load", sample.archive, env=STAND_IN | {"CUBINET_STAND_IN": "no-device"}, status=1)


def test_doctor(project, sample):
    def checks(*words, **options):
        return {row["check"]: row for row in project.json("doctor", *words, **options)["checks"]}

    found = checks(env=STAND_IN | {"CUBINET_PATH": str(sample.root)})
    for name in ("driver", "device 0", "toolkit", "host compiler", "cache", str(sample.archive)):
        assert found[name]["status"] == "ok"
    assert "9 artifacts" in found[str(sample.archive)]["detail"]
    found = checks("m.json", "--nvcc", "/none", "--cache-dir", "scale.cu/cache", status=1)
    for name, fix in [("toolkit", "--nvcc"), ("cache", "--cache-dir"), ("m.json", "rebuild")]:
        assert found[name]["status"] != "ok" and fix in found[name]["detail"]


def test_dump_shows_the_source_and_the_ptx_that_is_packed(sample):
    words = ["dump", "m.json", "--kernel", "scale", "--param", "k=3", "--targets", "compute_80"]
    assert "scale<3>" in sample.run(*words, "--show", "source").stdout
    sample.run(*words, "--show", "ptx", "-o", sample.home / "dump")
    packed = [
        a for a in sample.extracted() if (a["params"], a["target"]) == ({"k": 3}, "compute_80")
    ]
    assert (sample.home / "dump/variant.ptx").read_bytes() == packed[0]["code"]


def test_dump_asks_which_variant(sample):
    message = sample.run("dump", "m.json", "--kernel", "scale", status=2).stderr
    assert "6 artifacts match" in message and "scale[k=3] sm_90a" in message
    assert "Did you mean 'scale'?" in sample.run("dump", "m.json", "--kernel=scal", status=2).stderr


def test_dump_annotates_sass_with_the_source(project):
    path = f"{os.environ['PATH']}:{WHEEL_TOOLS}:{Path(NVCC).parent}"
    if not shutil.which("nvdisasm", path=path):
        pytest.skip("nvdisasm is not installed")
    project.write("é src/scale.cu", SCALE)
    project.manifest(kernel([7], source="é src/scale.cu"))
    sass = project.run("dump", "m.json", "--kernel=scale", "--show=sass", env={"PATH": path}).stdout
    assert "line 1: " + SCALE in sass and "IMAD" in sass


def test_dump_without_nvdisasm(project):
    tools = project.home / "tools"
    tools.mkdir()
    nvcc = project.script(
        "nvcc", f'{NVCC} "$@" 2>&1 | {shutil.which("sed")} "s|_HERE_=.*|_HERE_={tools}|"'
    )
    gcc = project.script("gcc", f'PATH={os.environ["PATH"]} exec gcc "$@"')
    words = ["dump", "m.json", "--kernel=scale", "--param=k=2", "--nvcc", nvcc]
    result = project.run(*words, env={"PATH": str(gcc.parent)}, status=1)
    assert ".entry" in result.stdout
    assert f"nvdisasm was not found in {tools} or on PATH" in result.stderr
    assert "cuda-nvdisasm" in result.stderr


def test_select_and_load_search_as_a_program_does(project, sample):
    first = project.write("path/first.cubinet", sample.archive.read_bytes())
    env = STAND_IN | {"CUBINET_PATH": f"{project.root / 'absent'}:{first.parent}"}
    chosen = project.json("select", sample.archive, "--cc=9.0", "--driver=99.0", env=env)["chosen"]
    done = project.run("load", sample.archive, "--json", env=env)
    for artifacts in chosen, json.loads(done.stdout)["artifacts"]:
        assert {each["archive"] for each in artifacts} == {str(first)}
    assert "absent" not in done.stderr
