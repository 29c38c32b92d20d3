"""The numeric suite: every variant of the operators against FP64, through the C API.

`cubinet-check` runs it on the installed library, with the fixtures in conftest.py. Anything else
can run it on another library, by importing the tests and giving them the same fixtures.
"""
