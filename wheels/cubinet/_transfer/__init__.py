"""Moves recordings over the network, for the `cubinet` command, which sets the deadline.

The command passes a verb and a request file. That holds the address and then one word a line, and
the answer replaces it. Files are read and written in the request's folder. The verbs are those of
packager/record/fleet/storage.hpp.
"""

import sys
from importlib import import_module
from pathlib import Path

from cubinet._transfer.base import Storage
from cubinet._transfer.reasons import reason_for

_MODULES = {"http": "web", "https": "web", "oci": "registry", "s3": "bucket"}


def main() -> None:
    verb, request = sys.argv[1], Path(sys.argv[2])
    try:
        address, *words = request.read_text("utf-8").splitlines()
        module = import_module(f"{__name__}.{_MODULES[address.partition(':')[0]]}")
        storage: Storage = module.connect(address)
        names = getattr(storage, verb)(words, request.parent)
        request.write_text("\n".join(names or ()), "utf-8")
    except Exception as error:
        sys.exit(f"\ncubinet-reason: {reason_for(error)}")
