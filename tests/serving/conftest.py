"""The plug-ins, against the installed frameworks. ci/frameworks runs them with no GPU."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "bench/serving"))
