"""Starts one of these benches on a bundle."""

import argparse
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from casper_hw.verify.bench.places import plain_temporary
from casper_hw.verify.bench.simulate import simulate
from casper_hw.verify.tools import ICARUS, environment, require
from hdl.refresh_example import EXAMPLE

BUNDLE_VARIABLE = "CASPER_HW_BUNDLE"


def chosen_bundle(description: str) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bundle", type=Path, nargs="?", default=EXAMPLE)
    bundle: Path = parser.parse_args().bundle
    return bundle


def launch(sources: Sequence[Path], top: str, module: str, bundle: Path) -> list[str]:
    """The failures. The tests find the bundle in the environment."""
    os.environ.update(environment(require(ICARUS)), **{BUNDLE_VARIABLE: str(bundle.resolve())})
    with tempfile.TemporaryDirectory(dir=plain_temporary()) as work:
        return simulate(sources, top, [module], Path(work))
