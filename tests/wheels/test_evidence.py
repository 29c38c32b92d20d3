"""From a launch on the stand-in, through the report of cubinet-check, to a release's list."""

import hashlib
import json
import sys

import pytest
from cubinet._loader.files import SUITE
from running import ROOT, build_altered, python, run

# In place of the numeric suite, which needs a GPU.
SMALL_SUITE = """
import os, cubinet

def kernel(items):
    return cubinet.KernelSet(os.environ["ARCHIVE"]).find("saxpy", {"items": items})

def test_one():
    kernel(1).launch(1, 32, 2.0, 0x1000, 0x2000, 8)
    assert "WRONG" not in os.environ

def test_four():
    found = kernel(4)
    if "ONLY_LOAD" not in os.environ:
        found.launch(1, 32, 2.0, 0x1000, 0x2000, 8)
"""


@pytest.fixture
def check(saxpy, stand_in, tmp_path):
    """A function that checks the example's archive, and gives the path of the report."""
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/test_launches.py").write_text(SMALL_SUITE)
    (tmp_path / "suite/test_more.py").write_text("def test_more(): pass")

    def check(*options, name="report.json", cc="9.0", **variables):
        code = "from cubinet._check.command import *; "
        code += f"sys.exit(run_and_report(Path.cwd() / 'suite', {[*options]}, Path({name!r})))"
        variables |= {"CUBINET_STAND_IN": f"cc={cc} driver=13.1", "LD_LIBRARY_PATH": stand_in}
        python(code, cwd=tmp_path, ARCHIVE=saxpy, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, **variables)
        return tmp_path / name

    return check


def listed(archive, *reports, status=0):
    done = run(sys.executable, ROOT / "ci/evidence.py", archive, *reports, status=status)
    return done.stdout + done.stderr


def test_a_report_names_the_archive_the_gpu_and_the_driver(check, saxpy):
    text = check().read_text()
    report = json.loads(text)
    digest = hashlib.sha256(saxpy.read_bytes()).hexdigest()
    assert report["archives"] == [{"file": saxpy.name, "sha256": digest}]
    assert (report["gpu"]["capability"], report["driver"]["cuda"]) == ("9.0", "13.1")
    assert report["gpu"]["name"] and str(saxpy.parent) not in text
    assert report["result"] == "passed"
    assert report["tests"] == {"passed": 3, "failed": 0, "not_run": 0}


def test_only_the_exact_bytes_that_were_launched_count(check, saxpy, tmp_path):
    hopper, ampere = check(), check(name="ampere.json", cc="8.6", ONLY_LOAD=1)
    page = listed(saxpy, hopper)
    assert "| sm_90a | Run | 2 of 2 | report.json: passed on" in page
    assert "| compute_80 | **Never run** | 0 of 2 |" in page
    assert "| compute_80 | Partly run | 1 of 2 | ampere.json" in listed(saxpy, hopper, ampere)

    run("cubinet", "filter", saxpy, "--targets", "sm_90a", "-o", tmp_path / "part.cubinet")
    assert "| sm_90a | Run |" in listed(tmp_path / "part.cubinet", hopper)
    page = listed(build_altered(tmp_path / "other", "--profile", "debug"), hopper)
    assert "| sm_90a | **Never run** |" in page and "do not count: report.json" in page


@pytest.mark.parametrize("options", [("-k", "not more"), ("--ignore=suite/test_more.py",)])
def test_part_of_the_suite_proves_nothing(check, saxpy, options):
    assert "| **Never run** | 0 of 2 | report.json: incomplete" in listed(saxpy, check(*options))


def test_several_processes_make_one_report(check, saxpy):
    shared = "-p", "xdist.plugin", "-n", "2"
    assert "| sm_90a | Run | 2 of 2 | report.json: passed" in listed(saxpy, check(*shared))
    assert "report.json: incomplete" in listed(saxpy, check(*shared, "-k", "not four"))


def test_a_failure_is_listed_beside_a_pass_and_stops_the_release(check, saxpy):
    reports = check(), check(name="wrong.json", WRONG=1, status=1)
    page = listed(saxpy, *reports, status=1)
    assert "| sm_90a | **Failed** |" in page and "failed its check in wrong.json" in page


def test_a_report_that_contradicts_itself_is_refused(check, saxpy):
    path = check(WRONG=1, status=1)
    report = json.loads(path.read_text())
    for edit, fault in [
        ({"result": "passed"}, "it says that it passed"),
        ({"result": "fine"}, "its result is 'fine'"),
        ({"gpu": {"name": "B200", "capability": "10.0"}}, "its GPU cannot run sm_90a"),
    ]:
        path.write_text(json.dumps(report | edit))
        assert fault in listed(saxpy, path, status=1)


def test_a_report_replaces_only_a_report(check, saxpy):
    words = "cubinet-check", "--report"
    assert "is not a report" in run(*words, saxpy, status=1).stderr
    assert "cannot be written" in run(*words, saxpy.parent, status=1).stderr
    python(f"from cubinet._check.evidence import *; claim(Path({str(check())!r}))")
    refusal = run(sys.executable, ROOT / "ci/evidence.py", saxpy, saxpy, status=1).stderr
    assert "cubinet-check --report" in refusal


def test_the_check_collects_every_module_of_the_suite():
    code = "from cubinet._check.command import *; sys.exit(run_suite(SUITE, ['--collect-only'])[0])"
    lines = python(code).stdout.splitlines()
    collected = {line.partition("::")[0] for line in lines if "::" in line}
    assert collected == {
        path.name for path in (ROOT / "wheels/cubinet/_check/suite").glob("test_*.py")
    }
    assert (SUITE / "test_layer.py").exists()
