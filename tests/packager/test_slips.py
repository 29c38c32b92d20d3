"""Slips of the hand or of a script, which must not pass unnoticed."""

import os

import pytest
from harness import SCALE, kernel

H100 = "--cc", "9.0", "--driver", "13.0"


@pytest.mark.parametrize(
    ("words", "option"),
    [
        (("select", "out.cubinet", *H100), "--lock"),
        (("select", "out.cubinet", *H100), "--require"),
        (("build", "m.json", "-o", "other"), "--lock"),
        (("build", "m.json", "-o", "other"), "--nvcc"),
        (("cache",), "--cache-dir"),
    ],
)
def test_an_empty_value_is_not_an_absent_option(sample, words, option):
    assert f"{option} is empty" in sample.run(*words, option, "", status=2).stderr


def test_dump_spares_a_source_of_its_own_name(project):
    source = project.write("variant.cu", SCALE)
    project.manifest(kernel(values=[2], source="variant.cu"))
    words = "dump", "m.json", "--kernel", "scale", "--show", "source", "-o", "."
    assert "is an input" in project.run(*words, status=2).stderr
    assert source.read_text() == SCALE


@pytest.mark.parametrize("kind", ["set", "kernel"])
def test_a_lock_with_a_merge_conflict_is_refused(sample, project, kind):
    text = (sample.root / "out.lock").read_text()
    line = next(line for line in text.splitlines(keepends=True) if line.startswith(kind))
    lock = project.write("lock", text.replace(line, f"<<<<<<<\n{line}=======\n{line}>>>>>>>\n"))
    assert (
        "merge conflict"
        in sample.run("select", sample.archive, *H100, "--lock", lock, status=1).stderr
    )


def test_load_names_an_archive_that_is_not_there(sample):
    driver = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}
    assert "skipped nope" in sample.run("load", sample.archive, "nope", env=driver).stderr


@pytest.mark.parametrize("verb", ["ls", "report"])
def test_an_archive_that_is_cut_short_is_called_so(sample, project, verb):
    assert sample.run(verb, sample.archive).stderr == ""
    project.write("short", sample.archive.read_bytes()[:-1])
    assert "short is cut short" in project.run(verb, "short").stderr


def test_plan_refuses_a_target_that_build_would(project):
    project.manifest(kernel())
    assert "sm_35" in project.run("plan", "m.json", "--targets", "sm_35", status=1).stderr


@pytest.mark.parametrize(
    "words", [("lock", "m.json", "-o"), ("build", "m.json", "-o", "b", "--lock")]
)
def test_a_lock_does_not_replace_an_archive(sample, project, words):
    archive = project.write("a.cubinet", sample.archive.read_bytes())
    assert "a.cubinet is an archive" in project.run(*words, "a.cubinet", status=2).stderr
    assert archive.read_bytes() == sample.archive.read_bytes()


def test_a_cuda_home_with_no_compiler_is_named(project):
    env = {"CUDA_HOME": "/no/where", "CUDA_PATH": project.env["CUDA_HOME"]}
    assert "CUDA_HOME is /no/where" in project.run("plan", "m.json", env=env).stderr


def test_terminal_escapes_in_names_stay_text(project, sample):
    name = "a\x1b[2J\r\x9b1m\u00e9"
    project.run("extract", sample.archive, "-o", "code")
    for file in (project.root / "code").glob("fill*sm_90a*"):
        for folder in name, "plain":
            project.write(f"drop/{folder}/k.cubin", file.read_bytes())
    project.run("import", "drop", "-o", project.archive, "--name", name, "--version", name)
    for words, status in [
        (("ls",), 0),
        (("ls", "--json"), 0),
        (("diff", sample.archive), 0),
        (("report", "--markdown"), 0),
        (("select", "--cc=9.0", "--driver=99.0"), 0),
        (("select", "--cc=8.0", "--driver=99.0"), 1),
        (("merge", "-o", "merged", sample.archive), 1),
    ]:
        done = project.run(*words, project.archive, status=status)
        assert not set("\x1b\x9b") & set(done.stdout + done.stderr), words
    assert "a\\x1b[2J\\x0d\\xc2\\x9b1m\u00e9" in project.run("ls", project.archive).stdout
