"""`casper-hw doctor`."""

import platform
from importlib import metadata

from casper_hw.cli.terminal import show_facts


def doctor() -> None:
    """Say which simulators, synthesis tools and extras were found. Nothing is installed."""
    from casper_hw.verify.tools import found_tools

    said = {"casper-hw": f"{metadata.version('casper-hw')} on Python {platform.python_version()}"}
    for tool in found_tools():
        place = f"{tool.version} in {tool.path}" if tool.path else "not found"
        said[tool.name] = f"{place}; for {tool.purpose}"
    show_facts(said)
