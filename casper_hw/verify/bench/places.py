"""Where casper-hw keeps the programs that it has installed."""

import os
import tempfile
from pathlib import Path


def tool_homes() -> list[Path]:
    """The folders to look in, best first. conda-forge's programs break on a space in theirs."""
    if chosen := os.environ.get("CASPER_HW_TOOLS"):
        homes = [Path(chosen).absolute()]
    else:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        spare = Path(tempfile.gettempdir()) / f"casper-hw-tools-{os.getuid()}"
        homes = [cache / "casper-hw" / "tools"]
        # Anyone can make a folder of that name, and we would run what is in it.
        if not spare.exists() or spare.lstat().st_uid == os.getuid():
            homes.append(spare)
    return [home for home in homes if " " not in str(home)]


def installed_folder(program: str) -> Path | None:
    """The folder that holds `program`, if an installation of it ran to its end."""
    prefixes = (home / program for home in tool_homes())
    return next((prefix / "bin" for prefix in prefixes if (prefix / "complete").exists()), None)
