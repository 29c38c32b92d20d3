"""Shards, merge, filter, diff and --max-size."""

import pytest
from harness import SCALE, kernel


def keys(artifacts):
    return [(a["kernel"], a["params"].get("k"), a["target"]) for a in artifacts]


def shard(project, part, *words, status=0):
    """The shard's file."""
    path = project.home / f"shard-{len(list(project.home.glob('shard-*')))}"
    project.run("build", "m.json", "-o", path, "--shard", part, *words, status=status)
    return path


def refusal(project, *words, status=1):
    message = project.run(*words, "-o", "result", status=status).stderr
    assert not (project.root / "result").exists()
    return message


def test_merged_shards_are_the_archive_of_a_single_build(project):
    matrix = {"k": [2, 3, 4], "unused": ["a", "b"]}
    project.manifest(kernel(matrix=matrix), kernel([2], name="twin"), targets="9.0+PTX")
    whole = project.built()
    planned = [keys(project.misses("--shard", f"{i}/3", "--cache-dir=cold")) for i in (1, 2, 3)]
    shards = [shard(project, f"{i}/3", "--cache-dir", f"cache{i}") for i in (1, 2, 3)]
    assert [sorted(keys(project.artifacts(s))) for s in shards] == [sorted(p) for p in planned]
    assert sum(map(len, planned)) == 14 and all(planned)
    assert project.json("ls", shards[1])["shard"] == [2, 3]
    assert project.json("merge", *reversed(shards), "-o", "merged")["artifacts"] == 14
    assert (project.root / "merged").read_bytes() == whole

    more_shards_than_work = [shard(project, f"{i}/10") for i in range(1, 11)]
    project.run("merge", *more_shards_than_work, "-o", "merged")
    assert (project.root / "merged").read_bytes() == whole


def test_missing_and_foreign_shards_are_refused(project):
    first, _, third = (shard(project, f"{i}/3") for i in (1, 2, 3))
    assert "missing shard 2/3" in refusal(project, "merge", first, third, third)
    assert "Merge the shards" in refusal(project, "filter", first, "--kernel", "scale")
    project.manifest(kernel([2, 3, 4]))
    assert "another build" in refusal(project, "merge", first, shard(project, "2/3"), third)


@pytest.mark.parametrize("part", ["0/2", "3/2", "1/0", "1", "-1/2", "1/2/3", ""])
def test_a_shard_is_counted_from_one(project, part):
    assert "is not a shard" in project.refused("--shard", part, status=2)


def test_conflicts_are_refused(project):
    def archive(name, *words):
        project.run("build", "m.json", "-o", name, *words)
        return name

    first = archive("first")
    debug = archive("debug", "--profile", "debug")
    assert "conflicting artifacts for scale[k=2] sm_90" in refusal(project, "merge", first, debug)
    project.manifest(version="2")
    assert "version '2'" in refusal(project, "merge", first, archive("newer"))
    project.manifest(name="other")
    assert "holds 'other'" in refusal(project, "merge", first, archive("other"))
    project.manifest(kernel(defines={"A": 1}), targets=["sm_80"])
    assert "from different sources" in refusal(project, "merge", first, archive("edited"))
    assert "is an input" in project.run("merge", first, "-o", first, status=2).stderr


def test_filter_gives_what_a_smaller_build_would_and_merge_undoes_it(project, sample):
    parts = []
    for targets in ("9.0a", "sm_100a;80-virtual", "90a,compute_80"):
        parts.append(project.root / str(len(parts)))
        sample.run("filter", sample.archive, "--targets", targets, "-o", parts[-1])
        sample.run("build", "m.json", "--targets", targets, "-o", project.archive)
        assert parts[-1].read_bytes() == project.archive.read_bytes()
    assert project.json("merge", *parts, "-o", "whole")["artifacts"] == 9
    assert (project.root / "whole").read_bytes() == sample.archive.read_bytes()


def test_filter_by_kernel(project, sample):
    for name in ("fill", "fill/plain"):
        words = ["--kernel", name, "--targets", "sm_90a,sm_80", "-o", project.archive]
        assert "nothing for sm_80" in project.run("filter", sample.archive, *words).stderr
        assert keys(project.artifacts()) == [("fill", None, "sm_90a")]
    assert "Did you mean 'fill'?" in refusal(project, "filter", sample.archive, "--kernel=fil")
    assert "nothing would be left" in refusal(project, "filter", sample.archive, "--targets=sm_80")
    assert "say what to keep" in refusal(project, "filter", sample.archive, status=2)


def test_damage_is_not_copied(project, sample):
    content = sample.archive.read_bytes()
    project.write("bad", content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    assert "bad: " in refusal(project, "merge", "bad")
    assert "bad: " in refusal(project, "filter", "bad", "--kernel=scale")
    assert "bad: " in project.run("diff", sample.archive, "bad", status=1).stderr


def test_max_size(project, sample):
    size = sample.archive.stat().st_size
    manifest = sample.root / "m.json"
    build = ["build", manifest, "--cache-dir", sample.cache, "--max-size"]
    for words in (build, ["merge", sample.archive, "--max-size"]):
        message = refusal(project, *words, size - 1)
        assert f"would have {size} bytes" in message
        assert "scale sm_100a (2 variants)" in message.splitlines()[1]
        project.run(*words, size, "-o", "fits")
    project.run(*build, "0.5M", "-o", "fits")


def test_diff(project):
    other = kernel([1], name="other", source="other.cu")
    project.write("other.cu", SCALE)
    project.manifest(kernel([2, 3, 4]), other)
    project.run("build", "m.json", "-o", "old")
    heavy = "{ if (K == 3) for (int i = 0; i < *p; ++i) p[i] /= p[i + 1] / p[i + 2];"
    project.write("scale.cu", SCALE.replace("{", heavy))
    project.manifest(kernel([3, 4, 5]), other)
    project.build()

    result = project.json("diff", "old", project.archive)
    assert keys(result["removed"]) == [("scale", 2, "sm_90")]
    assert keys(result["added"]) == [("scale", 5, "sm_90")]
    assert [row["changes"] for row in result["changed"]] == [["code", "sources"], ["sources"]]
    assert result["unchanged"] == 1
    before, after = project.artifacts("old")[2], project.artifacts()[1]
    assert before["registers"] < after["registers"]
    for side, listed in (("before", before), ("after", after)):
        assert result["changed"][0][side].items() <= listed.items()
    text = project.run("diff", "old", project.archive).stdout
    assert f"{before['registers']} -> {after['registers']}" in text
    assert project.run("diff", "old", "old").stdout.startswith("0 added, 0 removed, 0 changed, 4")
    project.run("diff", "old", status=2)
