"""Thins out SGLang's sweep, which runs a DeepGEMM of each shape for every count of rows.

The sweep is there to load each kernel before it is needed. DeepGEMM chooses a kernel by the number
of tiles, whose heights are multiples of 16, so one count in 16 finds them all.
"""

import os
from typing import Any

from ..command import settings
from ..patching import Function, around
from . import explain

_TILE_ROWS = 16
_FEW_ROWS = 1024  # up to which a GEMM costs next to nothing, and every count is kept


def thinned(counts: list[int]) -> list[int]:
    most = max(counts)
    return [rows for rows in counts if rows <= _FEW_ROWS or rows % _TILE_ROWS == 0 or rows == most]


def thin_out(compile_utils: Any) -> None:
    # A recording gets every kernel, even if a later DeepGEMM chooses in another way.
    if settings().is_recording or "SGLANG_JIT_DEEPGEMM_FAST_WARMUP" in os.environ:
        return

    @around(compile_utils, "_compile_deep_gemm_one_type_all")
    def sweep(
        original: Function, kernel_type: Any, n: int, k: int, num_groups: int, m_list: list[int]
    ) -> None:
        explain("sweep", f"warms DeepGEMM up with one count of rows in {_TILE_ROWS}")
        original(kernel_type, n, k, num_groups, thinned(m_list))
