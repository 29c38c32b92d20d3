"""Starts the agent, and then runs the sitecustomize module that this one hides, if there is one."""

import importlib
import os
import sys
from importlib.machinery import PathFinder

# Any Python on the machine may run this file.
if sys.version_info >= (3, 10):  # noqa: UP036
    importlib.import_module("cubinet_agent").start()

_others = [path for path in sys.path if path != os.path.dirname(__file__)]
_hidden = PathFinder.find_spec(__name__, _others) if __name__ == "sitecustomize" else None
if _hidden and _hidden.loader:
    from importlib.util import module_from_spec

    sys.modules[__name__] = module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules[__name__])
