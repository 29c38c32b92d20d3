"""What the plug-ins for inference frameworks share. This module is the switch, and imports little.

Each framework loads every installed plug-in, so until the switch is on nothing else is imported.
"""

import os

VARIABLE = "CUBINET_SERVE"


def _setting() -> str:
    value = os.environ.get(VARIABLE, "").strip() or "0"
    if value not in ("0", "1", "all"):
        raise ValueError(
            f"{VARIABLE} is {value!r}. Set it to 1 to serve on cubinet's tuned kernels, "
            "to all to allow its other kernels too, or to 0."
        )
    return value


def is_on() -> bool:
    return _setting() != "0"


def allows_any_kernel() -> bool:
    return _setting() == "all"


def always_compares() -> bool:
    return os.environ.get("CUBINET_SERVE_COMPARE", "").strip() not in ("", "0")
