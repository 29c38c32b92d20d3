"""The plug-ins, against the installed frameworks. ci/frameworks runs those that need no GPU."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "bench/serving"))
