"""Moves recordings over the network, for the `cubinet` command.

The command passes a verb, the address, a request file and the seconds that are left. The file has
one word a line, and the answer replaces it. Recordings are read and written in the file's folder.
The verbs are those of packager/record/fleet/storage.hpp.
"""

import signal
import sys
from importlib import import_module
from pathlib import Path

from cubinet._transfer.base import Storage
from cubinet._transfer.reasons import reason_for

_MODULES = {"http": "web", "https": "web", "oci": "registry", "s3": "bucket"}


def main() -> None:
    verb, address, file, seconds = sys.argv[1:]
    request = Path(file)
    # The command enforces the deadline, unless it is killed.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.alarm(max(int(seconds), 0) + 2)
    try:
        words = request.read_text("utf-8").splitlines()
        module = import_module(f"{__name__}.{_MODULES[address.partition(':')[0]]}")
        storage: Storage = module.connect(address)
        names = getattr(storage, verb)(words, request.parent)
        request.write_text("\n".join(names or ()), "utf-8")
    except Exception as error:
        sys.exit(f"\ncubinet-reason: {reason_for(error)}")
