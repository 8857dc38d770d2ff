"""Gives numba and the WebAssembly tools somewhere to cache where the home folder is read-only."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def ensure_writable_cache() -> None:
    """Point XDG_CACHE_HOME, which they all follow, at a temporary folder if need be."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
    if os.access(usual, os.W_OK):
        return
    spare = Path(tempfile.gettempdir()) / f"casper-hw-cache-{os.getuid()}"
    spare.mkdir(mode=0o700, exist_ok=True)
    # A cache holds code that will be run, and anyone could have made a folder of that name.
    ours = spare.lstat().st_uid == os.getuid()
    os.environ["XDG_CACHE_HOME"] = str(spare) if ours else tempfile.mkdtemp(prefix="casper-hw-")
