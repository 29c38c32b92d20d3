"""The `cubinet-check` command."""

import argparse
import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cubinet._check import evidence
from cubinet._loader.errors import Error
from cubinet._loader.files import SUITE
from cubinet._loader.operators import locate_kernels

DESCRIPTION = """Checks every variant of the operators that this GPU can run against FP64. It takes
the installed kernels and those in CUBINET_PATH, and needs PyTorch, pytest and 20 GB of GPU memory.
Other options go to pytest."""


class Tally:
    """A pytest plug-in that tells a pass of the whole suite from a pass of part of it."""

    def __init__(self, suite: Path) -> None:
        self.unreached = {module.name for module in suite.glob("test_*.py")}
        self.collected: set[str] = set()
        self.passed: set[str] = set()
        self.failed: set[str] = set()

    def pytest_sessionfinish(self, session: Any) -> None:
        # pytest-xdist collects only in its workers, which do not tell what they deselected.
        if session.config.pluginmanager.has_plugin("dsession"):
            session.perform_collect()

    def pytest_itemcollected(self, item: Any) -> None:
        self.collected.add(item.nodeid)
        self.unreached.discard(item.path.name)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.failed.add(report.nodeid)
        elif report.passed and report.when == "call":
            self.passed.add(report.nodeid)

    def outcome(self, status: int) -> dict[str, Any]:
        passed = self.passed - self.failed
        not_run = self.collected - passed - self.failed
        whole = status == 0 and not not_run and not self.unreached
        return {
            "result": "failed" if self.failed else "passed" if whole else "incomplete",
            "tests": {"passed": len(passed), "failed": len(self.failed), "not_run": len(not_run)},
        }


def run_suite(suite: Path, options: list[str]) -> tuple[int, dict[str, Any]]:
    """Gives pytest's exit status, and the outcome for a report."""
    import pytest

    # The caller's own pytest settings stay out, and nothing is written to the installed folder.
    sys.dont_write_bytecode = True
    settings = "-q", "-c", os.devnull, "-p", "no:cacheprovider"
    places = f"--rootdir={suite}", f"--confcutdir={suite}", str(suite)
    tally = Tally(suite)
    status = int(pytest.main([*settings, *places, *options], plugins=[tally]))
    return status, tally.outcome(status)


def run_and_report(suite: Path, options: list[str], path: Path) -> int:
    machine = evidence.describe_machine()
    with tempfile.NamedTemporaryFile() as log:
        os.environ["CUBINET_LAUNCH_LOG"] = log.name
        status, outcome = run_suite(suite, options)
        launches = evidence.read_launches(Path(log.name))
    evidence.write_report(path, outcome, machine, launches)
    print(f"{path}: {outcome['result']}, with {len(launches['launched'])} artifacts launched")
    return status


def _check(report: Path | None, options: list[str]) -> int:
    if report is not None:
        evidence.claim(report)
    if missing := [name for name in ("pytest", "torch") if find_spec(name) is None]:
        raise Error(f"run `pip install {' '.join(missing)}` first.")
    import torch

    if not torch.cuda.is_available():
        raise Error("PyTorch sees no GPU. Check the driver, and CUDA_VISIBLE_DEVICES.")
    locate_kernels()
    print(f"Checking {torch.cuda.get_device_name()}", flush=True)
    if report is None:
        return run_suite(SUITE, options)[0]
    return run_and_report(SUITE, options, report)


def main() -> None:
    parser = argparse.ArgumentParser("cubinet-check", description=DESCRIPTION, allow_abbrev=False)
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help="write the result, the GPU, the driver and the digests of what ran, as JSON",
    )
    given, options = parser.parse_known_args()
    try:
        sys.exit(_check(given.report, options))
    except (Error, OSError) as error:
        sys.exit(f"cubinet-check: {error}")
