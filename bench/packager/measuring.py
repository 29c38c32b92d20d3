"""What the packager's benchmarks share."""

import argparse
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


@dataclass
class Cost:
    wall: float
    cpu: float  # with all its children's
    own_cpu: float
    own_memory: int  # peak resident bytes, sampled every 5 ms
    output: str


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument(
        "--cubinet",
        type=lambda text: Path(text).resolve(),
        default=REPOSITORY / "build/bin/cubinet",
    )
    return result


def peak_memory(pid: int) -> int:
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) << 10
    return 0


def measure(command: Sequence[str | Path], folder: Path) -> Cost:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=log)
        done = threading.Event()
        memory = 0

        def sample() -> None:
            nonlocal memory
            while not done.wait(0.005):
                memory = max(memory, peak_memory(process.pid))

        sampler = threading.Thread(target=sample)
        sampler.start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        wall = time.perf_counter() - began
        done.set()
        sampler.join()
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        log.seek(0)
        if process.returncode != 0:
            raise SystemExit(f"{command} failed:\n{log.read()[-4000:]}")
        own_cpu = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return Cost(wall, usage.ru_utime + usage.ru_stime, own_cpu, memory, output.read())
