"""A pytest plugin: a run in which every test was skipped exits with CTest's skip status."""

import pytest

SKIPPED = 77


def pytest_sessionfinish(session, exitstatus):
    stats = session.config.pluginmanager.get_plugin("terminalreporter").stats
    clean = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if clean and stats.get("skipped") and not stats.get("passed"):
        session.exitstatus = SKIPPED
