"""A table, coded as the ports will carry it and split by what each row may decide."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from casper_hw.arrays import Floats, Integers
from casper_hw.data.schema import Schema


@dataclass(frozen=True)
class Rows:
    """Port codes (rows, ports), targets, and each row's weight in the loss (rows,), of mean 1.

    Targets are class numbers (rows,), or values in the user's units (rows, outputs).
    """

    codes: Integers
    targets: NDArray[Any]
    weights: Floats

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chosen: NDArray[Any] | slice) -> "Rows":
        return Rows(self.codes[chosen], self.targets[chosen], self.weights[chosen])


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`train` sets parameters, `validation` chooses between models, and `test` only scores."""

    name: str
    schema: Schema
    train: Rows
    validation: Rows
    test: Rows
    rows_read: int
    remarks: tuple[str, ...] = ()
