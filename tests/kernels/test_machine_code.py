"""The Blackwell cubins multiply on tcgen05. Nothing here runs them."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ARCHIVES = Path(os.environ["CUBINET_BUILD_DIR"]) / "test-archives"
WHEEL_TOOLS = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"
NVDISASM = shutil.which("nvdisasm", path=f"{WHEEL_TOOLS}:{os.environ['PATH']}")


@pytest.mark.skipif(NVDISASM is None, reason="nvdisasm is not installed")
@pytest.mark.parametrize("target", ["sm_100a", "sm_100f"])
def test_every_blackwell_gemm_uses_its_own_tensor_cores(target, tmp_path):
    archive = ARCHIVES / f"{target}.cubinet"
    extract = os.environ["CUBINET"], "extract", "--json", archive, "-o", tmp_path
    seen = set()
    for artifact in json.loads(subprocess.check_output(extract))["artifacts"]:
        if artifact["implementation"] != "blackwell":
            continue
        code = subprocess.check_output([NVDISASM, "--print-code", artifact["file"]], text=True)
        expected = "UTCQMMA" if artifact["kernel"].endswith("fp8") else "UTCHMMA"
        expected += ".2CTA" if artifact["params"]["tile"]["rows"] == 256 else ""
        assert set(re.findall(r"\b\w*MMA\b(?:\.2CTA)?", code)) == {expected}, artifact
        seen.add(expected)
    assert seen == {"UTCHMMA", "UTCHMMA.2CTA", "UTCQMMA", "UTCQMMA.2CTA"}
