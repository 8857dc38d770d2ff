"""The best integer table on given taps, under a quadratic model of the loss."""

from dataclasses import dataclass

import numpy as np

from casper_hw.arrays import Floats, Integers
from casper_hw.tables.draft import MOST_ENTRIES, Link
from casper_hw.tables.kernels import F, address, kernel

MOST_ENTRY_BITS = 9
OFFSETS_TRIED = 16


@dataclass(frozen=True)
class Fit:
    """`link` plus `offset`, or the offset alone, changes loss and price together by `cost`."""

    cost: float
    link: Link | None
    offset: float


def best_fit(
    codes: Integers,
    pulls: Floats,
    curvatures: Floats,
    sources: Integers,
    bits: Integers,
    fees: Floats,
    prices: Floats,
) -> Fit:
    """Minimise `sum(curvature * entry**2 / 2 - pull * entry) + price * entry bits + fee`.

    `sources`, `bits`, `fees` and `prices` have a row for each choice of taps.
    """
    cost, choice, span, offset, ideal, support = _search(
        codes,
        pulls,
        curvatures,
        curvatures.sum() + F(1e-30),
        pulls.sum(),
        sources,
        bits,
        fees,
        prices,
    )
    if not span:
        return Fit(cost, None, offset)
    taps = tuple(
        tap for tap in zip(sources[choice].tolist(), bits[choice].tolist(), strict=True) if tap[1]
    )
    shape = [1 << tap_bits for _, tap_bits in taps]
    cells = int(np.prod(shape))
    entries = np.clip(ideal[:cells] - offset, 0, span).reshape(shape)
    return Fit(cost, Link(taps, filled(entries, support[:cells].reshape(shape)), span), offset)


def filled(entries: Floats, support: Floats) -> Floats:
    """Entries with little support follow their neighbours: between them, and level beyond."""
    cells = np.arange(entries.size).reshape(entries.shape)
    adjacent = np.zeros((entries.size, entries.size))
    for axis in range(entries.ndim):
        lined = np.moveaxis(cells, axis, 0)
        adjacent[lined[:-1], lined[1:]] = adjacent[lined[1:], lined[:-1]] = 1
    trust = (support.ravel() + 1e-30) / (support.mean() + 1e-30) * 1e3
    system = np.diag(trust + adjacent.sum(axis=1)) - adjacent
    return np.linalg.solve(system, trust * entries.ravel()).reshape(entries.shape).astype(F)


@kernel
def _rounding_losses(
    ideal: Floats, support: Floats, span: float, offsets: Floats, losses: Floats
) -> None:
    """Move each offset to the best one near it, and give the loss from rounding and clipping."""
    pulls, total = np.zeros(OFFSETS_TRIED, F), F(0)
    losses[:] = 0
    for cell in range(MOST_ENTRIES):
        weight, entry = support[cell], ideal[cell]
        if weight:
            total += weight
            for attempt in range(OFFSETS_TRIED):
                wanted = entry - offsets[attempt]
                miss = wanted - min(max(np.floor(wanted + F(0.5)), F(0)), span)
                pulls[attempt] += weight * miss
                losses[attempt] += weight * miss * miss
    for attempt in range(OFFSETS_TRIED):
        losses[attempt] = (losses[attempt] - pulls[attempt] ** 2 / total) / 2
        offsets[attempt] += pulls[attempt] / total


@kernel
def _ideal_entries(
    index: Integers, pulls: Floats, curvatures: Floats, mean: float, ideal: Floats, support: Floats
) -> float:
    """Fill in each cell's best entry, less `mean`, and its curvature. Returns twice the gain."""
    # Two sets of sums, so that rows in one cell do not wait for each other.
    sums = np.zeros((2, MOST_ENTRIES, 2), F)
    for row in range(len(index)):
        sums[row & 1, index[row], 0] += pulls[row] - mean * curvatures[row]
        sums[row & 1, index[row], 1] += curvatures[row]
    for cell in range(MOST_ENTRIES):
        support[cell] = sums[0, cell, 1] + sums[1, cell, 1]
    ridge = support.sum() * F(1e-4) + F(1e-30)
    explained: float = F(0)
    for cell in range(MOST_ENTRIES):
        ideal[cell] = (sums[0, cell, 0] + sums[1, cell, 0]) / (support[cell] + ridge)
        explained += support[cell] * ideal[cell] * ideal[cell]
    return explained


@kernel
def _search(
    codes: Integers,
    pulls: Floats,
    curvatures: Floats,
    total: float,
    total_pull: float,
    sources: Integers,
    bits: Integers,
    fees: Floats,
    prices: Floats,
) -> tuple[float, int, float, float, Floats, Floats]:
    mean = total_pull / total
    level = -0.5 * total * mean * mean
    best = (level, 0, 0.0, float(mean))
    best_ideal, best_support = np.zeros(MOST_ENTRIES, F), np.zeros(MOST_ENTRIES, F)
    ideal, support = np.empty(MOST_ENTRIES, F), np.empty(MOST_ENTRIES, F)
    offsets, losses = np.empty(OFFSETS_TRIED, F), np.empty(OFFSETS_TRIED, F)
    index = np.empty(len(pulls), np.uint8)
    for choice, price in enumerate(prices):
        address(codes, sources[choice], bits[choice], index)
        explained = _ideal_entries(index, pulls, curvatures, mean, ideal, support)
        unrounded = level - explained / 2 + fees[choice]
        spread = np.sqrt(explained / total)
        for entry_bits in range(max(1, int(np.log2(spread + 1e-9))), MOST_ENTRY_BITS + 1):
            if unrounded + price * entry_bits >= best[0]:
                break
            span = F((1 << entry_bits) - 1)
            reach = F(0.5) + min(spread, span / 2)
            for attempt in range(OFFSETS_TRIED):
                offsets[attempt] = reach * F((2 * attempt + 1) / OFFSETS_TRIED - 1) - span / 2
            for _ in range(2):
                _rounding_losses(ideal, support, span, offsets, losses)
            least = losses.argmin()
            cost = unrounded + price * entry_bits + losses[least]
            if cost < best[0]:
                best = (cost, choice, float(span), float(offsets[least] + mean))
                for cell in range(MOST_ENTRIES):
                    best_ideal[cell], best_support[cell] = ideal[cell] + mean, support[cell]
    return best[0], best[1], best[2], best[3], best_ideal, best_support
