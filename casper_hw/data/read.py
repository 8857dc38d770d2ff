"""Opening a file, and choosing its reader."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from casper_hw.data.table import Table
from casper_hw.errors import InputError
from casper_hw.options import DataOptions
from casper_hw.progress import Progress


def read_table(
    source: str, options: DataOptions, progress: Progress, known: Sequence[str] = ()
) -> Table:
    try:
        return Table(name=Path(source).name, frame=pd.read_csv(Path(source)))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}") from error
