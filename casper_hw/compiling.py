"""Compiles kernels with a cache that no upgrade or edit can leave stale."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# Everything that a kernel can call, or take a constant from.
_SOURCES = ("permutes.py", "fixed/*.py", "network/*.py", "tables/*.py", "train/*.py")
_FILES = sorted(path for pattern in _SOURCES for path in Path(__file__).parent.glob(pattern))
_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _FILES))).hexdigest()[:12]


def cached(**options: Any) -> Callable[[Any], Any]:
    """`njit(cache=True)`, which alone would notice a change only in the kernel's own file."""

    def compiled(function: Any) -> Any:
        function.__qualname__ += f"_{_DIGEST}"  # numba names the cache's files after it
        return njit(cache=True, nogil=True, **options)(function)

    return compiled
