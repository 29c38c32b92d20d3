"""Loads precompiled CUDA kernels from cubinet archives. Importing this touches no library."""

# The command starts through this package and must add little to `cubinet run`, so each name is
# imported when it is first used. Even `typing` would take too long.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from cubinet._archives import Artifact, inspect, installed_archives
    from cubinet._files import SHIPPED_MANIFEST
    from cubinet._kernel import Kernel, Variable
    from cubinet._native import Error
    from cubinet._replay import replay
    from cubinet._set import KernelSet, Profile
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module 'cubinet' has no attribute '{name}'")
        value = globals()[name] = getattr(import_module(f"cubinet.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__


_MODULES = {
    "SHIPPED_MANIFEST": "_files",
    "Artifact": "_archives",
    "Error": "_native",
    "Kernel": "_kernel",
    "KernelSet": "_set",
    "Profile": "_set",
    "Variable": "_kernel",
    "inspect": "_archives",
    "installed_archives": "_archives",
    "replay": "_replay",
}

__all__ = [
    "SHIPPED_MANIFEST",
    "Artifact",
    "Error",
    "Kernel",
    "KernelSet",
    "Profile",
    "Variable",
    "inspect",
    "installed_archives",
    "replay",
]
