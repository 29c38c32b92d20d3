"""Loads precompiled CUDA kernels from cubinet archives. Importing this touches no library."""

# The command starts through this package and must add little to `cubinet run`, so each name is
# imported when it is first used. Even `typing` would take too long.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from cubinet._loader.archives import Artifact, inspect, installed_archives
    from cubinet._loader.errors import Error
    from cubinet._loader.files import SHIPPED_MANIFEST
    from cubinet._loader.kernel import Kernel, Variable
    from cubinet._loader.kernel_set import KernelSet, Profile
    from cubinet._loader.replay import replay
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module 'cubinet' has no attribute '{name}'")
        value = globals()[name] = getattr(import_module(f"cubinet._loader.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__


_MODULES = {
    "SHIPPED_MANIFEST": "files",
    "Artifact": "archives",
    "Error": "errors",
    "Kernel": "kernel",
    "KernelSet": "kernel_set",
    "Profile": "kernel_set",
    "Variable": "kernel",
    "inspect": "archives",
    "installed_archives": "archives",
    "replay": "replay",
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
