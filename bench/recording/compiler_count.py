"""Counts compilers from outside, so that the verdict does not rest on cubinet's own report."""

import os
import threading
from pathlib import Path


class CompilerCount(threading.Thread):
    """Counts the compilers' back ends that run in some sessions, by reading /proc every 10 ms."""

    def __init__(self, sessions: list[int]) -> None:
        super().__init__(daemon=True)
        self._sessions, self._done = sessions, threading.Event()
        self._compilers: set[str] = set()
        self.start()

    def run(self) -> None:
        looks: dict[str, int] = {}  # a new process has its parent's name until it calls exec
        while not self._done.wait(0.01):
            looks = {pid: looks.get(pid, 0) + 1 for pid in os.listdir("/proc") if pid.isdigit()}
            for pid in (pid for pid, count in looks.items() if count <= 20):
                try:
                    if os.getsid(int(pid)) not in self._sessions:
                        continue
                    program, *words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
                except OSError:
                    continue
                is_compiler = os.path.basename(program) in (b"cc1", b"cc1plus", b"cicc", b"ptxas")
                if is_compiler and b"--version" not in words:
                    self._compilers.add(pid)

    def finish(self) -> int:
        self._done.set()
        self.join()
        return len(self._compilers)
