"""The compiled operators and launches, from PyTorch's tensors to the stand-in driver."""

from pathlib import Path

import pytest
from stand_in_process import run_on_stand_in

pytest.importorskip("torch")


@pytest.mark.parametrize("name", ["on_stand_in.py", "emulated.py"])
def test_what_reaches_the_driver(saxpy, any_kernel, name):
    tests = Path(__file__).with_name(name)
    code = f"import pytest, sys; sys.exit(pytest.main(['-q', '-pno:cacheprovider', '{tests}']))"
    assert "skipped" not in run_on_stand_in(code, SAXPY=saxpy, VARIED=any_kernel).stdout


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


DIRECT_CALLS = """
import pytest, warnings, weakref
warnings.simplefilter("ignore")
for name in RESULTS:
    for place, like in enumerate(operands(name)):
        if not (isinstance(like, torch.Tensor) and like.is_floating_point()):
            continue
        arguments = converted(on_cpu, operands(name))
        operator = getattr(torch.ops.cubinet, name)
        def results():
            given = operator(*arguments)
            return given if isinstance(given, tuple) else [given]
        assert not any(each.requires_grad for each in results())
        arguments[place].requires_grad_()
        for result in filter(torch.is_floating_point, results()):
            with pytest.raises(RuntimeError, match="no autograd formula"):
                result.float().sum().backward()
        with torch.no_grad():
            assert not any(each.requires_grad for each in results())

a, b = torch.ones(8, 8, dtype=BF16), torch.ones(8, 8, dtype=BF16)
alive = [weakref.ref(each) for each in (a, torch.ops.cubinet.gemm(a, b))]
del a
assert [each() for each in alive] == [None, None]
"""


def test_backward_is_refused_after_a_direct_call_whatever_the_filters_of_warnings():
    run_on_stand_in(DIRECT_CALLS, CPU_IS_GPU=1)
