"""Points the suite at the installed library, and at the archives that the operators would use."""

import os
from pathlib import Path

import pytest
import torch

from cubinet._check.suite.library import Ops
from cubinet._loader.archives import installed_archives
from cubinet._loader.files import COMMAND, OPS_LIBRARY


@pytest.fixture(scope="session")
def installed() -> Ops:
    given = [Path(path) for path in os.environ.get("CUBINET_PATH", "").split(":") if path]
    return Ops(OPS_LIBRARY, *given, *installed_archives("cubinet"))


@pytest.fixture
def ops(installed: Ops) -> Ops:
    torch.manual_seed(0)
    installed.flags = installed.max_sms = 0
    return installed


@pytest.fixture
def command() -> Path:
    return COMMAND
