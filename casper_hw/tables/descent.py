"""Gradient descent on a draft's entries, spans and biases, with its cost in the loss."""

from typing import NamedTuple

import numpy as np

from casper_hw.arrays import Floats, Integers
from casper_hw.tables.draft import MOST_ENTRIES, MOST_TAPS, Draft, Kind, Link
from casper_hw.tables.kernels import Block, F, Wiring, backward, forward, kernel, respond
from casper_hw.tables.lessons import Lessons
from casper_hw.tables.packed import Packed, pack

MOMENTUM = 0.9
MEMORY = 0.99


class Schedule(NamedTuple):
    """One run of descent. The rate falls linearly from `rate` to `last_rate`.

    `price` is the loss that one LUT is worth. `diffusion` draws neighbouring entries together.
    With `exact`, the forward pass is the hardware's own, and the spans stay as they are.
    """

    steps: int
    rate: float
    last_rate: float
    price: float = 0.0
    diffusion: float = 0.0
    exact: bool = False
    holds_biases: bool = False


def descend(
    draft: Draft,
    lessons: Lessons,
    schedule: Schedule,
    rng: np.random.Generator,
    stiffness: dict[Link, Floats] | None = None,
) -> None:
    """Train in place. `stiffness` holds each entry to its rounded value."""
    packed = pack(draft, unread=False)
    held = np.zeros_like(packed.entries)
    for row, link in zip(held, packed.links, strict=True):
        if stiffness:
            row[: link.entries.size] = stiffness[link]
    spans = np.array([link.span for link in packed.links], dtype=F)
    order = rng.integers(len(lessons.codes), size=schedule.steps)
    block = packed.block(lessons.codes.shape[2])
    _descend(
        packed.wiring, packed.entries, spans, packed.biases, F(draft.scale), held,
        lessons, order, block, schedule,
    )  # fmt: skip
    _store(draft, packed, spans)


def _store(draft: Draft, packed: Packed, spans: Floats) -> None:
    for link, row, span in zip(packed.links, packed.entries, spans.tolist(), strict=True):
        link.entries = row[: link.entries.size].reshape(link.entries.shape)
        link.span = span
    for number in draft.numbers(Kind.HIDDEN, Kind.OUTPUT):
        draft.nodes[number].bias = float(packed.biases[number])


@kernel
def _adam(state: Floats, gradient: float, correction: float) -> float:
    state[0] += F(1 - MOMENTUM) * (gradient - state[0])
    state[1] += F(1 - MEMORY) * (gradient * gradient - state[1])
    step: float = state[0] / (np.sqrt(state[1] * correction) + F(1e-20))
    return step


@kernel
def _diffuse(table: Floats, bits: Integers, share: float, flow: Floats) -> None:
    cells = 1 << (bits[0] + bits[1] + bits[2])
    flow[:] = 0
    below = 0
    for axis in range(MOST_TAPS - 1, -1, -1):
        last = (1 << bits[axis]) - 1
        # A coarse axis has wide cells, between which the same smoothness allows a larger step.
        rate = min(share * F(4.0 ** (bits[axis] - 5)), F(0.15))
        if last:
            for cell in range(cells):
                if cell >> below & last < last:
                    moved = rate * (table[cell + (1 << below)] - table[cell])
                    flow[cell] += moved
                    flow[cell + (1 << below)] -= moved
        below += bits[axis]
    for cell in range(cells):
        table[cell] += flow[cell]


@kernel
def _move_entries(
    table: Floats, gradients: Floats, state: Floats, step: float, correction: float, span: float
) -> None:
    means, squares = state[0], state[1]
    typical = F(0)
    for cell in range(len(table)):
        means[cell] += F(1 - MOMENTUM) * (gradients[cell] - means[cell])
        squares[cell] += F(1 - MEMORY) * (gradients[cell] * gradients[cell] - squares[cell])
        typical += squares[cell]
    # Plain Adam would let an entry that few rows reach wander as fast as the others learn.
    floor = typical * F(0.1 / len(table)) + F(1e-30)
    for cell in range(len(table)):
        moved = table[cell] - step * means[cell] / np.sqrt((squares[cell] + floor) * correction)
        table[cell] = min(max(moved, F(0)), span)


@kernel
def _mean_entry(table: Floats, index: Integers) -> float:
    mean: float = F(0)
    for row in range(32):
        mean += table[index[row]] * F(1 / 32)
    return mean


@kernel
def _descend(
    wiring: Wiring, entries: Floats, spans: Floats, biases: Floats, scale: float, held: Floats,
    lessons: Lessons, order: Integers, block: Block, schedule: Schedule,
) -> None:  # fmt: skip
    links, rows = len(spans), block.codes.shape[1]
    used, by_entry = entries.copy(), entries.copy()
    entry_state = np.zeros((links, 2, MOST_ENTRIES), F)
    span_state, bias_state = np.zeros((links, 2), F), np.zeros((len(biases), 2), F)
    centres = np.zeros(links, F)
    partitions, flow = np.empty((2, rows), F), np.empty(MOST_ENTRIES, F)
    errors = block.gradients[wiring.first_output :]
    for step, lesson in enumerate(order):
        rate = F(schedule.rate + (schedule.last_rate - schedule.rate) * step / len(order))
        rate *= F(min(1.0, (step + 1) / 20))
        correction = F(1 / (1 - MEMORY ** (step + 1.0)))
        for link in range(links):
            for cell in range(MOST_ENTRIES):
                entry = entries[link, cell]
                used[link, cell] = np.floor(entry + F(0.5)) if schedule.exact else entry
        for node in range(wiring.inputs):
            for row in range(rows):
                block.codes[node, row] = lessons.codes[lesson, node, row]
        forward(wiring, used, biases, block)
        respond(wiring.loss, block.sums[wiring.first_output :], scale, errors, partitions)
        for output in range(len(errors)):
            for row in range(rows):
                miss = errors[output, row] - lessons.targets[lesson, output, row]
                errors[output, row] = miss * lessons.weights[lesson, row] * (scale / F(rows))
        backward(wiring, entries, block, by_entry)

        for node in range(wiring.inputs, len(biases)):
            stretches = node >= wiring.first_hidden and not schedule.exact
            by_bias, reach = F(0), F(0)
            for link in range(wiring.first[node], wiring.first[node + 1]):
                cells = 1 << wiring.bits[link].sum()
                table, gradients = entries[link, :cells], by_entry[link, :cells]
                by_bias, by_span = F(0), F(0)
                for cell in range(cells):
                    by_bias += gradients[cell]
                    by_span += gradients[cell] * table[cell]
                    gradients[cell] += held[link, cell] * (table[cell] - used[link, cell])
                span = spans[link]
                reach += span * span
                _move_entries(table, gradients, entry_state[link], rate * span, correction, span)
                if step % 4 == 0:
                    _diffuse(table, wiring.bits[link], F(4 * schedule.diffusion) * rate, flow)
                if stretches:
                    # A table stretches about its mean, so that it does not drag the bias along.
                    mean = _mean_entry(table, block.indices[link])
                    centres[link] += (mean - centres[link]) / F(min(step + 1, 10))
                    cost = F(schedule.price / np.log(2)) * span / (F(1) + span)
                    pull = by_span - by_bias * centres[link] + cost
                    growth = -rate * _adam(span_state[link], pull, correction)
                    growth = max(growth, F(0.05) / span - F(1))
                    for cell in range(cells):
                        table[cell] *= F(1) + growth
                    spans[link] *= F(1) + growth
                    biases[node] -= growth * centres[link]
            if stretches or (node >= wiring.first_output and not schedule.holds_biases):
                by_bias = block.gradients[node].sum()
                pace = F(0.3) * np.sqrt(reach + F(1))
                biases[node] -= rate * pace * _adam(bias_state[node], by_bias, correction)
