import os

import hopper
import machine
import pytest

if not machine.HAS_GPU:
    hopper.pretend_for_sglang()
os.environ["CUBINET_SERVE"] = "1"

from cubinet._integrations.sglang import linear, loading, logger  # noqa: E402
from sglang.srt import plugins  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def started():
    plugins.load_plugins()


@pytest.fixture(autouse=True)
def log(monkeypatch):
    """Gives the lines that the plug-in logs."""
    machine.use_operators(monkeypatch, loading, linear)
    return machine.capture_log(monkeypatch, logger)
