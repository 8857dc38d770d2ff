"""Local search on the integer entries, judged by the exact loss."""

import numpy as np

from casper_hw.arrays import Floats, Integers
from casper_hw.tables.draft import MOST_ENTRIES, MOST_TAPS, Draft, Kind, Loss, rounded
from casper_hw.tables.kernels import Block, F, Wiring, address, encode, kernel, respond
from casper_hw.tables.lessons import Sample
from casper_hw.tables.packed import pack

REACH = 2  # how far one visit may move a row's sum


def polish(draft: Draft, sample: Sample) -> None:
    """Visit each node once, and move by one every entry that surely lowers the loss so."""
    packed = pack(draft, unread=False)
    wiring, block = packed.wiring, packed.run(sample.codes, exact=True)
    before = rounded(packed.entries)
    entries = before.copy()
    spans = np.array([link.span for link in packed.links], F)
    rows = len(sample.weights)
    for number in reversed(draft.numbers(Kind.CODER, Kind.HIDDEN, Kind.OUTPUT)):
        own = slice(wiring.first[number], wiring.first[number + 1])
        if own.start == own.stop:
            continue
        losses = np.empty((2 * REACH + 1, rows), F)
        for place, row_losses in enumerate(losses):
            block.sums[number] += 1 if place else -REACH
            _propagate(wiring, entries, block, number)
            _row_losses(
                wiring.loss, block.sums[wiring.first_output :], F(draft.scale), sample, row_losses
            )
        block.sums[number] += _move(losses, block.indices[own], entries[own], spans[own])
        _propagate(wiring, entries, block, number)
    for link, old, new in zip(packed.links, before, entries, strict=True):
        moved = (new - old)[: link.entries.size].reshape(link.entries.shape)
        # An entry that moved stays as near to its unrounded value as its new code allows.
        link.entries = np.where(moved, link.rounded() + F(0.6) * moved, link.entries)


@kernel
def _propagate(wiring: Wiring, entries: Floats, block: Block, start: int) -> None:
    """Bring everything that depends on one node's sum up to date."""
    changed = np.zeros(len(wiring.widths), np.bool_)
    changed[start] = True
    index = np.empty(block.codes.shape[1], np.uint8)
    for node in range(start, len(changed)):
        sums = block.sums[node]
        for link in range(wiring.first[node], wiring.first[node + 1]):
            stale = False
            for axis in range(MOST_TAPS):
                stale |= changed[wiring.sources[link, axis]]
            if stale:
                table, old = entries[link], block.indices[link]
                address(block.codes, wiring.sources[link], wiring.bits[link], index)
                for row in range(len(index)):
                    sums[row] += table[index[row]] - table[old[row]]
                    old[row] = index[row]
                changed[node] = True
        if changed[node] and node < wiring.first_output:
            encode(sums, wiring.widths[node], block.codes[node])


@kernel
def _row_losses(loss: int, sums: Floats, scale: float, sample: Sample, losses: Floats) -> None:
    answers, partitions = np.empty_like(sums), np.empty((2, len(losses)), F)
    respond(loss, sums, scale, answers, partitions)
    for row in range(len(losses)):
        losses[row] = (
            0 if loss == Loss.SQUARED.value else partitions[0, row] + np.log(partitions[1, row])
        )
    for output in range(len(sums)):
        for row in range(len(losses)):
            value, target = sums[output, row] * scale, sample.targets[output, row]
            losses[row] += (value - target) ** 2 if loss == Loss.SQUARED.value else -value * target
    for row in range(len(losses)):
        losses[row] *= sample.weights[row]


@kernel
def _move(losses: Floats, indices: Integers, entries: Floats, spans: Floats) -> Floats:
    """Move entries in place. Returns how far each row's sum now is from the last of `losses`."""
    places = np.full(losses.shape[1], REACH)
    gains, doubts = np.empty(MOST_ENTRIES), np.empty(MOST_ENTRIES)
    for link in range(len(spans)):
        index = indices[link]
        for step in (1, -1):
            gains[:], doubts[:] = 0, 0
            for row, place in enumerate(places):
                if 0 <= place + step <= 2 * REACH:
                    gain = losses[place, row] - losses[place + step, row]
                    gains[index[row]] += gain
                    doubts[index[row]] += gain * gain
                else:
                    gains[index[row]] = -1e30
            moves = np.zeros(MOST_ENTRIES, np.int64)
            for cell in range(MOST_ENTRIES):
                if (
                    gains[cell] > np.sqrt(doubts[cell])
                    and 0 <= entries[link, cell] + step <= spans[link]
                ):
                    moves[cell] = step
                    entries[link, cell] += step
            for row in range(len(places)):
                places[row] += moves[index[row]]
    offsets = np.empty(len(places), F)
    for row, place in enumerate(places):
        offsets[row] = place - 2 * REACH
    return offsets
