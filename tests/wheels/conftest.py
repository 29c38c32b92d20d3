"""These tests import an installed cubinet. Those outside gpu/ use the stand-in as their driver."""

import ctypes
import json
import os
import shutil
from pathlib import Path

import pytest
from running import EXAMPLE, build


@pytest.fixture(scope="session")
def saxpy(tmp_path_factory):
    """The example's archive. Its lock and sources lie beside it."""
    folder = tmp_path_factory.mktemp("saxpy")
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    return build(folder)


@pytest.fixture(scope="session")
def stand_in():
    """Two devices: 9.0 and 8.6."""
    folder = Path(os.environ["CUBINET_STAND_IN_DIR"])
    os.environ["CUBINET_STAND_IN"] = "cc=9.0,8.6"
    ctypes.CDLL(str(folder / "libcuda.so.1"))
    return folder


@pytest.fixture
def launches(stand_in):
    """A function that gives the launches since it was last called."""
    take = ctypes.CDLL(str(stand_in / "libstand_in_record.so")).take_launches
    take.restype = ctypes.c_char_p
    take()
    return lambda: json.loads(take())
