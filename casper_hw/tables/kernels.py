"""The compiled passes over a table network, on blocks of rows laid along the last axis."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from casper_hw.arrays import Floats, Integers
from casper_hw.tables.draft import CODE_BITS, MOST_ENTRIES, MOST_TAPS, Loss

# No flag lets the compiler regroup arithmetic, or cached and fresh code would round differently.
kernel: Callable[[Any], Any] = njit(
    cache=True, fastmath={"nnan", "ninf", "nsz"}, error_model="numpy", nogil=True
)
F: Any = np.float32  # a bare number would widen the kernels' arithmetic to float64


class Wiring(NamedTuple):
    """Node n owns links `first[n]` to `first[n + 1]`. A tap that is not used has no bits."""

    first: Integers
    widths: Integers
    sources: Integers
    bits: Integers
    inputs: int
    first_hidden: int
    first_output: int
    loss: int


class Block(NamedTuple):
    """What the passes hold for each node, or for each link, and each row."""

    codes: Integers
    sums: Floats
    gradients: Floats
    indices: Integers


@kernel
def address(codes: Integers, sources: Integers, bits: Integers, index: Integers) -> None:
    first, second, third = codes[sources[0]], codes[sources[1]], codes[sources[2]]
    drop = (CODE_BITS - bits[0]) & 15, (CODE_BITS - bits[1]) & 15, (CODE_BITS - bits[2]) & 15
    rise = (bits[1] + bits[2]) & 7, bits[2] & 7
    for row in range(len(index)):
        index[row] = (
            (first[row] >> drop[0] << rise[0])
            | (second[row] >> drop[1] << rise[1])
            | (third[row] >> drop[2])
        )


@kernel
def encode(sums: Floats, width: int, codes: Integers) -> None:
    highest, align = F((1 << width) - 1), F(2.0 ** (CODE_BITS - width))
    for row in range(len(sums)):
        codes[row] = np.int32(min(max(np.floor(sums[row] + F(0.5)), F(0)), highest) * align)


@kernel
def forward(wiring: Wiring, entries: Floats, biases: Floats, block: Block) -> None:
    for node in range(wiring.inputs, len(biases)):
        sums = block.sums[node]
        sums[:] = biases[node]
        for link in range(wiring.first[node], wiring.first[node + 1]):
            index, table = block.indices[link], entries[link]
            address(block.codes, wiring.sources[link], wiring.bits[link], index)
            for row in range(len(sums)):
                sums[row] += table[index[row]]
        if node < wiring.first_output:
            encode(sums, wiring.widths[node], block.codes[node])


@kernel
def _decay(x: float) -> float:
    """exp(-x) for x >= 0, as (1 - x/1024)**1024, which vectorises where exp does not."""
    value: float = F(1) - min(x, F(40)) * F(1 / 1024)
    for _ in range(10):
        value *= value
    return value


@kernel
def respond(loss: int, sums: Floats, scale: float, answers: Floats, partitions: Floats) -> None:
    """The outputs' values or probabilities. For a classifier, `partitions` holds the largest
    logit and the sum of the odds against it, from which the loss follows."""
    outputs, rows = sums.shape
    if loss == Loss.SQUARED.value:
        for output in range(outputs):
            for row in range(rows):
                answers[output, row] = sums[output, row] * scale
        return
    largest, total = partitions[0], partitions[1]
    largest[:] = 0 if loss == Loss.LOGISTIC.value else -1e30
    total[:] = 0
    for output in range(outputs):
        for row in range(rows):
            largest[row] = max(largest[row], sums[output, row] * scale)
    if loss == Loss.LOGISTIC.value:
        for row in range(rows):
            total[row] = _decay(largest[row])
    for output in range(outputs):
        own, odds = sums[output], answers[output]
        for row in range(rows):
            odds[row] = _decay(largest[row] - own[row] * scale)
            total[row] += odds[row]
    for output in range(outputs):
        odds = answers[output]
        for row in range(rows):
            odds[row] /= total[row]


@kernel
def _slopes(table: Floats, bits: Integers, axis: int, width: int, slopes: Floats) -> None:
    """The table's rise along one axis for each last bit of its source, by central differences."""
    below = 0
    for later in range(axis + 1, MOST_TAPS):
        below += bits[later]
    last = (1 << bits[axis]) - 1
    reach = 2 if bits[axis] >= 5 else 1
    per_code = F(2.0 ** (bits[axis] - width))
    for cell in range(1 << (bits[0] + bits[1] + bits[2])):
        place = cell >> below & last
        down, up = min(place, reach), min(last - place, reach)
        rise = table[cell + (up << below)] - table[cell - (down << below)]
        slopes[cell] = rise * per_code / F(up + down)


@kernel
def backward(wiring: Wiring, entries: Floats, block: Block, by_entry: Floats) -> None:
    """Carry the outputs' gradients to every node, and add them up for every entry."""
    block.gradients[wiring.inputs : wiring.first_output] = 0
    by_entry[:] = 0
    slopes = np.empty(MOST_ENTRIES, F)
    for node in range(len(wiring.widths) - 1, wiring.inputs - 1, -1):
        gradients, sums = block.gradients[node], block.sums[node]
        if wiring.first_hidden <= node < wiring.first_output:
            # A sum can outgrow its word between two choices of width. There it has no effect.
            highest = F((1 << wiring.widths[node]) - 0.5)
            for row in range(len(sums)):
                gradients[row] *= F((sums[row] >= F(-0.5)) & (sums[row] <= highest))
        for link in range(wiring.first[node], wiring.first[node + 1]):
            index, totals = block.indices[link], by_entry[link]
            for row in range(len(index)):
                totals[index[row]] += gradients[row]
            for axis in range(MOST_TAPS):
                source = wiring.sources[link, axis]
                if source >= wiring.inputs:
                    _slopes(entries[link], wiring.bits[link], axis, wiring.widths[source], slopes)
                    passed = block.gradients[source]
                    for row in range(len(index)):
                        passed[row] += slopes[index[row]] * gradients[row]
