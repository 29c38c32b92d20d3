"""Runs code in a process whose PyTorch, cubinet and tensors are all on the stand-in driver.

It needs a process of its own, where no real driver can have been loaded first.
"""

import ctypes
import json
import os
from pathlib import Path

from running import python

FOLDER = Path(os.environ["CUBINET_STAND_IN_DIR"])
STREAM = 0x5000  # of device 0, from torch_stand_in.cpp


def run_on_stand_in(code, **options):
    """The code may use `torch`, `cubinet`, `ops`, `take_launches` and all of `samples`."""
    prelude = (
        "from stand_in_process import *; start()\n"
        "import torch, cubinet, cubinet.torch as ops; from samples import *\n"
    )
    options = {"LD_LIBRARY_PATH": FOLDER, "CUBINET_STAND_IN": "cc=9.0,8.6"} | options
    return python(prelude + code, *Path(__file__).parents[:2], **options)


def start():
    import torch  # noqa: F401 (first, so that its own calls keep its own functions)

    ctypes.CDLL(str(FOLDER / "libcuda.so.1"))
    ctypes.CDLL(str(FOLDER / "libtorch_stand_in.so"), ctypes.RTLD_GLOBAL)


def take_launches():
    take = ctypes.CDLL(str(FOLDER / "libstand_in_record.so")).take_launches
    take.restype = ctypes.c_char_p
    return json.loads(take())
