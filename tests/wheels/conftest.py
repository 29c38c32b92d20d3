"""These tests import an installed cubinet. Those outside gpu/ use the stand-in as their driver."""

import ctypes
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from running import EXAMPLE, ROOT, build


@pytest.fixture(scope="session")
def saxpy(tmp_path_factory):
    """The example's archive. Its lock and sources lie beside it."""
    folder = tmp_path_factory.mktemp("saxpy")
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    return build(folder)


@pytest.fixture(scope="session")
def any_kernel(tmp_path_factory):
    """An archive of kernels with shared state and many types of argument, and one of Triton's."""
    manifest = ROOT / "tests/runtime/any_kernel/manifest.json"
    return build(tmp_path_factory.mktemp("any"), "--python", sys.executable, manifest=manifest)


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
