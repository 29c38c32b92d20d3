"""What the shipped operators need and offer apart from PyTorch: their kernels and their limits."""

from dataclasses import dataclass
from pathlib import Path

from cubinet import _native
from cubinet._loader.archives import search_path

# The families of kernels that docs/benchmarks/serving.md compares with the frameworks' own.
_FASTER_THAN_FRAMEWORKS = {"hopper"}


@dataclass(frozen=True)
class Kernels:
    paths: list[Path]
    advice: str  # for the error about a missing kernel


@dataclass(frozen=True)
class Layer:
    """The fields of cubinet_moe_args that decide whether the kernels take a layer of experts."""

    type: str  # "BF16", "FP16", "FP8", "MXFP4", "INT4", "NVFP4" or "MXFP8"
    hidden: int
    intermediate: int
    experts: int
    top_k: int
    gating: str
    limit: float
    rows_type: str = ""
    group_size: int = 0
    block_size: int = 0


def locate_kernels() -> Kernels:
    """The first operator to run calls this. It raises `Error` if no archive could be found."""
    from importlib.metadata import version

    advice = (
        f"Run `pip install cubinet-kernels-cu13=={version('cubinet')}`, or -cu12 for a CUDA 12 "
        "driver. Or build cubinet.SHIPPED_MANIFEST with `cubinet build`, and name the archive in "
        "CUBINET_PATH."
    )
    return Kernels(search_path("cubinet", advice), advice)


def preload(device: int, *, on_torch_stream: bool = False) -> None:
    """Loads every kernel, and runs Blackwell's check at start-up."""
    _native.preload_operators(device, on_torch_stream)


def implementation(device: int) -> str:
    """Whose kernels run an ordinary GEMM on this device: "hopper", "portable" and so on."""
    return _native.gemm_implementation(device)


def drawback(device: int) -> str | None:
    """Why a framework's own kernels may suit this device better, or None if ours are faster."""
    family = implementation(device)
    if family in _FASTER_THAN_FRAMEWORKS:
        return None
    fault = "are slower" if family == "portable" else "have never been measured"
    return f"the {family} kernels {fault}"


def require_supported(layer: Layer) -> None:
    """Raises ValueError unless the expert kernels take such a layer. It opens no archive."""
    _native.check_moe_supported(layer)


_native.set_locator(locate_kernels)
