"""Uploads a folder's files to a new index on loopback, and installs from that index alone.

Usage: loopback_index.py FOLDER PYTHON REQUIREMENT, with pypi-server, twine and pip on PATH.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def empty_index() -> Iterator[str]:
    port, deadline = free_port(), time.monotonic() + 60
    options = f"--host={HOST}", f"--port={port}", "--disable-fallback", "-a.", "-P."
    with tempfile.TemporaryDirectory() as store, tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(["pypi-server", "run", *options, store], stdout=log, stderr=log)
        try:
            while not answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"pypi-server did not start:\n{log.read()}")
                time.sleep(0.1)
            yield f"http://{HOST}:{port}/"
        finally:
            server.terminate()
            server.wait()


def main(folder: str, python: str, requirement: str) -> None:
    files = sorted(Path(folder).iterdir())
    # No setting of the caller's may add an index, a proxy or real credentials.
    alone = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull}
    with empty_index() as url:
        upload = "twine", "upload", "--disable-progress-bar", "-u", "none", "-p", "none"
        subprocess.run([*upload, "--repository-url", url, *files], env=alone, check=True)
        install = "pip", "--python", python, "--disable-pip-version-check", "install"
        source = "--no-cache-dir", "--index-url", f"{url}simple/"
        subprocess.run([*install, "--quiet", *source, requirement], env=alone, check=True)
    print(f"An index took {len(files)} files, and {requirement} was installed from it")


if __name__ == "__main__":
    main(*sys.argv[1:])
