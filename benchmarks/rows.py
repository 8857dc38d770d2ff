"""Builds from ever longer tables of 16 inputs, to show how time and memory grow with the rows.

    ./run python benchmarks/rows.py [--rows 1000000] [OPTIONS OF BUILD]

CPU time counts child processes too. Peak memory is that of the largest single process. Each
length has a target of its own, so the accuracies cannot be compared.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from commands import Shape, measure, write_table


def build(rows: int, options: list[str], folder: Path) -> str:
    data, report = folder / "table.csv", folder / "bundle" / "report.json"
    write_table(Shape(rows, 16, 3), data)
    command = [sys.executable, "-m", "casper_hw", "build", str(data), "--out", str(report.parent)]
    figures = measure("build", command + options, {})
    if not report.exists():
        sys.exit(figures)
    return f"{rows:8} {figures} {json.loads(report.read_text())['scores']['fixed']:8.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    arguments, options = parser.parse_known_args()
    print("    rows   wall s    CPU s  peak MB accuracy")
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            print(build(rows, options, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
