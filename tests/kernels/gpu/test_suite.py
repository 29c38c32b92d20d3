"""The product's numeric suite, on each archive of this build."""

import pytest

pytest.importorskip("torch")

from cubinet._check.suite.test_formats import *  # noqa: E402, F403
from cubinet._check.suite.test_gemm import *  # noqa: E402, F403
from cubinet._check.suite.test_layer import *  # noqa: E402, F403
from cubinet._check.suite.test_linear import *  # noqa: E402, F403
from cubinet._check.suite.test_moe import *  # noqa: E402, F403
