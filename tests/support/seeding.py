"""The seeds of the differential tests."""

import math
import os

CASES = int(os.environ.get("CUBINET_TEST_CASES", "1"))


def seeds(cases_each):
    """One seed, or enough for CUBINET_TEST_CASES cases, counting from CUBINET_TEST_FIRST_SEED."""
    first = int(os.environ.get("CUBINET_TEST_FIRST_SEED", "0"))
    return range(first, first + math.ceil(CASES / cases_each))
