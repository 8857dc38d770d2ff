"""Time and peak memory of loading a large CSV file, beside those of pandas reading it alone."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from casper_hw.data.load import load_dataset
from casper_hw.options import DataOptions

INPUTS = 16


def write_table(path: Path, rows: int, kind: str) -> None:
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, INPUTS))
    inputs = (values * 300 + 2048).astype(int) if kind == "whole" else values.round(4)
    frame = pd.DataFrame(inputs).add_prefix("x")
    frame["label"] = np.where(values[:, 0] * values[:, 1] > 0, "signal", "noise")
    if kind == "gaps":
        frame = frame.mask(random.random(frame.shape) < 0.01)
    frame.to_csv(path, index=False)


def measure(path: Path, ours: bool) -> str:
    start = time.process_time()
    _ = load_dataset(str(path), DataOptions()) if ours else pd.read_csv(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{time.process_time() - start:.1f} s of CPU, {peak:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        path = Path(folder) / "table.csv"
        for kind in ("whole", "real", "gaps"):
            fresh.submit(write_table, path, rows, kind).result()
            ours, pandas = (fresh.submit(measure, path, ours).result() for ours in (True, False))
            size = path.stat().st_size / 1e6
            print(f"{kind}, {size:.0f} MB: load_dataset {ours}; pandas.read_csv {pandas}")


if __name__ == "__main__":
    main()
