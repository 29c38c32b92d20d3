"""Where the wheel puts what CMake installs."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]

PREFIX = Path(__file__).parents[1]

COMMAND = PREFIX / "bin/cubinet"
OPS_LIBRARY = PREFIX / "lib/libcubinet_ops.so.1"
SHIPPED_MANIFEST = PREFIX / "share/cubinet/manifest/kernels.json"
SUITE = PREFIX / "_check/suite"
