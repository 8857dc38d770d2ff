import shutil
from dataclasses import dataclass

import numpy as np
import pytest

from casper_hw.cli.main import run


@dataclass
class Ran:
    status: int
    out: str
    err: str

    def refused(self, *causes, status=2):
        """Whether it ended with that status, and with a last line that names the causes."""
        last = self.err.splitlines()[-1]
        assert (self.status, last.partition(":")[0]) == (status, "error"), self.err
        return all(cause in last for cause in causes)


@pytest.fixture
def casper(capsys):
    def command(*arguments):
        capsys.readouterr()
        return Ran(run([str(argument) for argument in arguments]), *capsys.readouterr())

    return command


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Two ADC codes, and whether they lie inside a circle with a ragged edge."""
    path = tmp_path_factory.mktemp("my data") / "ring.csv"
    codes = np.random.default_rng(0).integers(64, size=(600, 2))
    lines = [
        f"{a},{b},{'near' if np.hypot(a - 32, b - 32) < 22 + a * b % 5 else 'far'}"
        for a, b in codes
    ]
    path.write_text("\n".join(["left,right,place", *lines, ""]))
    return path


@pytest.fixture(scope="session")
def small():
    words = ["--weight-bits", "7", "--activation-bits", "5", "--tolerance", "0.2"]
    return [*words, "--max-neurons", "4", "--jobs", "1", "--name", "ring"]


@pytest.fixture(scope="session")
def built(table, small, tmp_path_factory):
    out = tmp_path_factory.mktemp("my bundles") / "the ring"
    assert run(["build", str(table), "--out", str(out), *small]) == 0
    return out


@pytest.fixture
def bundle(built, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(built, tmp_path / "a bundle")
