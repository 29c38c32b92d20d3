"""Which kernels the frameworks' plug-ins accept. tests/serving has the frameworks themselves."""

import pytest
from stand_in_process import run_on_stand_in

pytest.importorskip("torch")

LOAD = """
import os
from cubinet._integrations.serving.decisions import load_kernels

for setting, device in ("1", "cuda:0"), ("1", "cuda:1"), ("all", "cuda:1"), ("1", "cpu"):
    os.environ["CUBINET_SERVE"] = setting
    try:
        print(load_kernels(torch.device(device)))
    except cubinet.Error as error:
        print(repr(error))
"""


def test_the_portable_kernels_serve_only_if_asked():
    hopper, ampere, asked, cpu = run_on_stand_in(LOAD).stdout.splitlines()
    assert (hopper, asked) == ("None", "None")
    assert ampere == "the portable kernels are slower; CUBINET_SERVE=all uses them"
    assert "the model is not on an NVIDIA GPU" in cpu


def test_with_no_usable_kernel_the_error_has_the_loaders_reasons(tmp_path):
    damaged = tmp_path / "kernels.cubinet"
    damaged.write_bytes(b"not an archive" * 9)
    error = run_on_stand_in(LOAD, CUBINET_PATH=damaged).stdout.splitlines()[0]
    assert "CUBINET_SERVE is set, but no kernel of cubinet is usable" in error
    assert str(damaged) in error
