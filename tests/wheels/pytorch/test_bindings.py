"""The compiled operators and launches, from PyTorch's tensors to the stand-in driver."""

from pathlib import Path

import pytest
from stand_in_process import run_on_stand_in

pytest.importorskip("torch")


def test_what_reaches_the_driver(saxpy):
    tests = Path(__file__).with_name("on_stand_in.py")
    code = f"import pytest, sys; sys.exit(pytest.main(['-q', '-pno:cacheprovider', '{tests}']))"
    assert "skipped" not in run_on_stand_in(code, SAXPY=saxpy).stdout


FIRST_CALLS = """
import os, threading
arguments = converted(labelled, operands("gemm"))
archive = os.environ.pop("CUBINET_PATH")
try:
    ops.gemm(*arguments)
except cubinet.Error as error:
    print(repr(error))
os.environ["CUBINET_PATH"] = archive
threads = [threading.Thread(target=ops.gemm, args=arguments) for _ in range(8)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(len(take_launches()))
"""


def test_the_first_call_opens_the_kernels_and_may_be_repeated_or_raced():
    error, launches = run_on_stand_in(FIRST_CALLS).stdout.splitlines()
    assert "no installed wheel holds" in error and "pip install cubinet-kernels-cu13==" in error
    assert launches == "8"
