"""A workload's usage is recorded, and then trims an archive or steers a build."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import CUBINET, kernel

REQUESTS = ["find:scale:3", "launch:scale:2", "find:scale:3", "find:scale:9", "find:none:1"]


def workload(project, archive, *requests, record=""):
    return subprocess.run(
        [Path(CUBINET).with_name("usage_workload"), archive, "lock", *requests],
        cwd=project.root,
        env={"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"], "CUBINET_USAGE": record},
        capture_output=True,
        text=True,
        check=True,
    )


def held(project, archive):
    return [(a["kernel"], a["params"]["k"]) for a in project.artifacts(archive)]


@pytest.fixture
def recorded(project):
    project.manifest(kernel([2, 3, 4, 5]), kernel([6, 7], name="idle", implementation="x"))
    project.build("--lock", "lock")
    workload(project, project.archive, *REQUESTS, record="usage")
    return project


def test_the_record_has_what_was_used_and_missed_but_not_preloaded(recorded):
    lines = (recorded.root / "usage").read_text().splitlines()
    assert [line.split("\t") for line in lines] == [
        ["started", "set", "idle", "x", "k=6"],
        ["started", "set", "scale", "", "k=2"],
        ["used", "set", "scale", "", "k=3"],
        ["used", "set", "scale", "", "k=4"],
        ["missed", "set", "scale", "", "k=9"],
        ["missed", "set", "none", "", "k=1"],
    ]
    workload(recorded, recorded.archive, "find:idle:7", record="usage")
    assert (recorded.root / "usage").read_text().splitlines()[:6] == lines

    before = set(recorded.root.iterdir())
    assert workload(recorded, recorded.archive, *REQUESTS).stderr == ""
    assert set(recorded.root.iterdir()) == before
    result = workload(recorded, recorded.archive, "find:scale:3", record="gone/usage")
    assert result.stdout == "ok\n" and result.stderr.count("cannot record usage") == 1


def test_a_filtered_archive_still_serves_the_workload(recorded):
    warnings = recorded.run("filter", recorded.archive, "--usage=usage", "-o", "small").stderr
    assert held(recorded, "small") == [("idle", 6), ("scale", 3), ("scale", 4)]
    assert "scale[k=9] was asked for" in warnings
    assert workload(recorded, "small", "find:scale:3", "find:scale:4").stdout == "ok\nok\n"

    workload(recorded, "small", "find:idle:7", record="more")
    saved = "\ufeff" + (recorded.root / "more").read_text().replace("\n", "\r\n\r\n")
    recorded.write("more", saved)
    recorded.run("filter", recorded.archive, "--usage=usage", "--usage=more", "-o", "small")
    assert held(recorded, "small") == [("idle", 7), ("scale", 3), ("scale", 4)]


def test_a_build_adds_what_was_missed_and_keeps_the_lock(recorded):
    assert [miss["params"] for miss in recorded.misses("--usage", "usage")] == [{"k": 9}]
    words = ["build", "m.json", "--usage", "usage", "-o", "fit", "--lock", "same"]
    warnings = recorded.run(*words).stderr
    assert "building scale[k=9]" in warnings and "none[k=1] was asked for" in warnings
    assert held(recorded, "fit") == [("idle", 6), ("scale", 3), ("scale", 4), ("scale", 9)]
    assert (recorded.root / "same").read_text() == (recorded.root / "lock").read_text()
    assert workload(recorded, "fit", "find:scale:9", record="again").stdout == "ok\n"
    recorded.build("--usage", "again")
    assert held(recorded, recorded.archive) == [("idle", 6), ("scale", 3), ("scale", 9)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "no usage of the set 'set'"),
        ("used\tother\tscale\t\tk=2\n", "only of 'other'"),
        ("\nused set scale k=2\n", "usage:2: not a line of a usage record"),
        ("used\tset\tscale\t\tk\n", "usage:1: not a line"),
        ("missed\tset\tscale\t\tk=2>), (scale<3\n", "nothing to build"),
        ("missed\tset\tscale\t\tj=2\n", "nothing to build"),
    ],
)
def test_bad_records(project, text, expected):
    project.write("usage", text)
    assert expected in project.refused("--usage", "usage")


def test_a_missed_number_is_matched_by_value(recorded):
    recorded.write("usage", "missed\tset\tscale\t\tk=5.0\n")
    assert recorded.run("filter", recorded.archive, "--usage=usage", "-o", "small").stderr == ""
    assert held(recorded, "small") == [("scale", 5)]


@pytest.mark.parametrize("end", ["  \n", " \t\r\n", "\r"])
def test_a_record_that_an_editor_has_saved(project, end):
    project.manifest(kernel([2, 3, 4]))
    project.write("usage", "".join(f"used\tset\tscale\t\tk={k}{end}" for k in (2, 4)))
    assert [miss["params"]["k"] for miss in project.misses("--usage=usage")] == [2, 4]


def test_a_record_adds_no_variant_that_the_manifest_excludes(project):
    project.manifest(kernel(matrix={"k": [2, 3], "exclude": [{"k": 3}]}))
    asked = "3", "0x3", "3u", "3.0", "5"
    project.write("usage", "".join(f"missed\tset\tscale\t\tk={k}\n" for k in asked))
    assert [miss["params"]["k"] for miss in project.misses("--usage=usage")] == [5]
    assert "the manifest excludes it" in project.run("plan", "m.json", "--usage=usage").stderr
