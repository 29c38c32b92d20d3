"""Runs the tutorial's commands, as its page gives them.

An `sh` block must succeed. So must each `$` line of a `console` block, and its output must be the
lines below it, apart from spacing. There, `...` stands for anything.
"""

import os
import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/tutorial.md"


def steps():
    """Each script, with the output that the page shows for it."""
    for kind, block in re.findall(r"^```(\w*)\n(.*?)^```", PAGE.read_text(), flags=re.M | re.S):
        if kind == "sh":
            yield block, "..."
        else:
            assert kind == "console"
            for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
                command, _, shown = step.partition("\n")
                yield command, shown


def matches(shown, output):
    pieces = [re.escape(" ".join(piece.split())) for piece in shown.split("...")]
    return re.fullmatch(".*".join(pieces), " ".join(output.split()))


def test_the_tutorial(tmp_path):
    command, nvcc = Path(os.environ["CUBINET"]), Path(os.environ["CUBINET_NVCC"])
    environment = {
        "PATH": f"{command.parent}:{nvcc.parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "CUDA_HOME": str(nvcc.parents[1]),
    }
    version = subprocess.check_output([nvcc, "--version"], text=True)
    driver = re.search(r"release (\d+\.\d+)", version)[1]  # as the page tells the reader
    folder = tmp_path / "tutorial"
    folder.mkdir()
    for script, shown in steps():
        result = subprocess.run(
            ["bash", "-ec", script.replace("--driver 13.0", f"--driver {driver}")],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, f"{script}\n{result.stdout}"
        assert matches(shown, result.stdout), f"{script}\n{result.stdout}"
    assert (folder / "server.cubinet").exists()
