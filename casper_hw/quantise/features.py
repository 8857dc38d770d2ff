"""Input normalisation, as the twin's features and as the coders that compute them in hardware.

Every scale is a power of two and every centre is a whole code, so a coder is a subtraction, a
shift and a saturation, and float32 holds the hardware's sums exactly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casper_hw.arrays import Integers
from casper_hw.data.schema import InputColumn, Schema
from casper_hw.fixed.network import Activation, Connection, Neuron, Range, Weight
from casper_hw.network.twin import Feature

TAIL_SHARE = 0.02


@dataclass(frozen=True)
class Flag:
    """1 where a port holds `code`, and 0 elsewhere: one category, or a missing cell."""

    port: int
    code: int

    @property
    def feature(self) -> Feature:
        return Feature(self.port, (self.code - 1, self.code, self.code + 1), (0, 1, 0))

    @property
    def coder(self) -> Neuron:
        around = Range(self.code - 1, self.code + 1)
        return Neuron(0, (Weight(self.port, 1),), 0, around, Activation((0, 1, 0)))


@dataclass(frozen=True)
class Window:
    """`(code - centre) / 2**exponent`, with the code held within `codes`.

    A `missing` cell counts as the centre. Its Flag is the next input.
    """

    port: int
    codes: Range
    centre: int
    exponent: int
    missing: int | None = None

    @property
    def feature(self) -> Feature:
        knots = {self.codes.low, self.codes.high}
        if self.missing is not None:
            knots |= {self.missing - 1, self.missing, self.missing + 1}
        ordered = sorted(knots)
        return Feature(self.port, tuple(ordered), tuple(map(self._value, ordered)))

    def _value(self, code: int) -> float:
        held = min(max(code, self.codes.low), self.codes.high)
        return 0.0 if code == self.missing else math.ldexp(held - self.centre, -self.exponent)

    def coder(self, shift: int, flag: int | None = None) -> Neuron:
        """Its code is the feature in steps of `2**(shift - exponent)`, rounded to nearest.

        `flag` is the number of the value that marks a missing cell.
        """
        connections: list[Connection] = [Weight(self.port, 1)]
        if flag is not None and self.missing is not None:
            connections.append(Weight(flag, self.centre - self.missing))
        bias = (1 << shift) // 2 - self.centre
        limits = Range(self.codes.low + bias, self.codes.high + bias) >> shift
        return Neuron(bias, tuple(connections), shift, limits)


Input = Window | Flag


def choose_inputs(schema: Schema, codes: Integers) -> tuple[Input, ...]:
    """The network's inputs for the training rows' port codes (rows, ports)."""
    inputs: list[Input] = []
    for port, column in enumerate(schema.inputs):
        if column.categories:
            # The first of two categories says nothing that the second does not.
            first = int(len(column.categories) == 2)
            inputs += [Flag(port, code) for code in range(first, len(column.categories))]
        else:
            inputs.append(_window(port, column, codes[:, port]))
        if column.missing_code is not None and Flag(port, column.missing_code) not in inputs:
            inputs.append(Flag(port, column.missing_code))
    return tuple(inputs)


def features_of(inputs: Sequence[Input]) -> tuple[Feature, ...]:
    return tuple(each.feature for each in inputs)


def choose_features(schema: Schema, codes: Integers) -> tuple[Feature, ...]:
    """Numbers become centred, with a deviation near 1. Categories and missing marks are 0 or 1."""
    return features_of(choose_inputs(schema, codes))


def _window(port: int, column: InputColumn, codes: Integers) -> Window:
    seen = codes if column.missing_code is None else codes[codes != column.missing_code]
    if not len(seen):
        seen = np.array([column.format.low])
    least, most = int(seen.min()), int(seen.max())
    low, high = _bulk(seen)
    # Tails are followed for one more span, and unseen codes a little way past the seen ones.
    span, margin = max(high - low, 1), (most - least + 7) // 8
    window = Range(
        max(low - span, least - margin, column.format.low),
        min(high + span, most + margin, column.format.high),
    )
    held = np.clip(seen, window.low, window.high) - window.low
    exponent = round(math.log2(max(float(held.std()), window.size / 32, 0.5)))
    return Window(port, window, window.low + round(held.mean()), exponent, column.missing_code)


def _bulk(codes: Integers) -> tuple[int, int]:
    """The range without its tails. Where one code fills it, that of the distinct codes."""
    low, high = _inner_range(codes)
    return _inner_range(np.unique(codes)) if low == high else (low, high)


def _inner_range(codes: Integers) -> tuple[int, int]:
    tail = math.ceil(len(codes) * TAIL_SHARE) if len(codes) >= 8 else 0
    ordered = np.sort(codes)
    return int(ordered[tail]), int(ordered[-1 - tail])
