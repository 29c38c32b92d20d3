"""Where the wheel puts what CMake installs."""

from pathlib import Path

_PREFIX = Path(__file__).parent

COMMAND = _PREFIX / "bin/cubinet"
LIBRARY = _PREFIX / "lib/libcubinet.so.1"
OPS_LIBRARY = _PREFIX / "lib/libcubinet_ops.so.1"
SHIPPED_MANIFEST = _PREFIX / "share/cubinet/manifest/kernels.json"
