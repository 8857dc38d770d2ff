"""Gradient descent on a draft's entries, spans and biases, with its cost in the loss."""

from typing import NamedTuple

import numpy as np

from casper_hw.arrays import Floats, Integers
from casper_hw.tables.draft import MOST_ENTRIES, MOST_TAPS, Draft, Kind, Link
from casper_hw.tables.kernels import Block, F, Wiring, backward, forward, kernel, respond
from casper_hw.tables.lessons import BLOCK_ROWS, Lessons
from casper_hw.tables.packed import pack

MOMENTUM = 0.9
MEMORY = 0.99
WARM_UP_STEPS = 20
DIFFUSION_STEPS = 4
BIAS_PACE = 0.3
LEAST_SPAN = 0.05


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


class State(NamedTuple):
    """What descent changes and remembers, for each link. `bias_moments` are for each node."""

    entries: Floats
    used: Floats
    gradients: Floats
    stiffness: Floats
    spans: Floats
    prices: Floats
    centres: Floats
    entry_moments: Floats
    span_moments: Floats
    bias_moments: Floats


def descend(
    draft: Draft,
    lessons: Lessons,
    schedule: Schedule,
    rng: np.random.Generator,
    stiffness: dict[Link, Floats] | None = None,
) -> None:
    """Train in place. `stiffness` holds each entry to its rounded value."""
    packed = pack(draft, unread=False)
    wiring, links = packed.wiring, len(packed.links)
    state = State(
        entries=packed.entries,
        used=np.zeros_like(packed.entries),
        gradients=np.zeros_like(packed.entries),
        stiffness=np.zeros_like(packed.entries),
        spans=np.array([link.span for link in packed.links], F),
        prices=(schedule.price * draft.entry_costs(wiring.sources, wiring.bits)).astype(F),
        centres=np.zeros(links, F),
        entry_moments=np.zeros((links, 2, MOST_ENTRIES), F),
        span_moments=np.zeros((links, 2), F),
        bias_moments=np.zeros((len(draft.nodes), 2), F),
    )
    if stiffness:
        for row, link in zip(state.stiffness, packed.links, strict=True):
            row[: link.entries.size] = stiffness[link]
    order = rng.integers(len(lessons.codes), size=schedule.steps)
    block = packed.block(BLOCK_ROWS)
    _descend(wiring, state, packed.biases, F(draft.scale), lessons, order, block, schedule)
    for link, row, span in zip(packed.links, state.entries, state.spans.tolist(), strict=True):
        link.entries = row[: link.entries.size].reshape(link.entries.shape)
        link.span = span
    for number in draft.numbers(Kind.HIDDEN, Kind.OUTPUT):
        draft.nodes[number].bias = float(packed.biases[number])


@kernel
def _descend(
    wiring: Wiring,
    state: State,
    biases: Floats,
    scale: float,
    lessons: Lessons,
    order: Integers,
    block: Block,
    schedule: Schedule,
) -> None:
    flow = np.empty(MOST_ENTRIES, F)
    for step, lesson in enumerate(order):
        rate = F(schedule.rate + (schedule.last_rate - schedule.rate) * step / len(order))
        rate *= F(min(1.0, (step + 1) / WARM_UP_STEPS))
        correction = F(1 / (1 - MEMORY ** (step + 1.0)))
        _find_gradients(wiring, state, biases, scale, lessons, lesson, block, schedule.exact)
        for node in range(wiring.inputs, len(biases)):
            stretches = node >= wiring.first_hidden and not schedule.exact
            reach = F(1)
            for link in range(wiring.first[node], wiring.first[node + 1]):
                cells = 1 << wiring.bits[link].sum()
                reach += state.spans[link] ** 2
                if stretches:
                    _track_centre(state, link, block.indices[link], step)
                    biases[node] -= _stretch(state, link, cells, rate, correction)
                _move_entries(state, link, cells, rate, correction)
                if step % DIFFUSION_STEPS == 0:
                    share = F(DIFFUSION_STEPS * schedule.diffusion) * rate
                    _diffuse(state.entries[link], wiring.bits[link], share, flow)
            is_output, has_tables = node >= wiring.first_output, reach > 1
            if (not schedule.holds_biases) if is_output else (stretches and has_tables):
                move = _adam(state.bias_moments[node], block.gradients[node].sum(), correction)
                biases[node] -= rate * F(BIAS_PACE) * np.sqrt(reach) * move


@kernel
def _find_gradients(
    wiring: Wiring,
    state: State,
    biases: Floats,
    scale: float,
    lessons: Lessons,
    lesson: int,
    block: Block,
    exact: bool,
) -> None:
    entries, used = state.entries.ravel(), state.used.ravel()
    for cell in range(len(used)):
        used[cell] = np.floor(entries[cell] + F(0.5)) if exact else entries[cell]
    given, codes = lessons.codes[lesson].ravel(), block.codes.ravel()
    for place in range(len(given)):
        codes[place] = given[place]
    forward(wiring, state.used, biases, block)
    errors, partitions = block.gradients[wiring.first_output :], np.empty((2, BLOCK_ROWS), F)
    respond(wiring.loss, block.sums[wiring.first_output :], scale, errors, partitions)
    for output in range(len(errors)):
        for row in range(BLOCK_ROWS):
            miss = errors[output, row] - lessons.targets[lesson, output, row]
            errors[output, row] = miss * lessons.weights[lesson, row] * (scale / F(BLOCK_ROWS))
    backward(wiring, state.entries, block, state.gradients)


@kernel
def _track_centre(state: State, link: int, index: Integers, step: int) -> None:
    """Keep a running mean of the entries that rows read."""
    mean = F(0)
    for row in range(32):
        mean += state.entries[link, index[row]] * F(1 / 32)
    state.centres[link] += (mean - state.centres[link]) / F(min(step + 1, 10))


@kernel
def _stretch(state: State, link: int, cells: int, rate: float, correction: float) -> float:
    """Scale a table as its loss and its price pull. Returns how far that moved its mean."""
    span, centre = state.spans[link], state.centres[link]
    pull = state.prices[link] * F(1 / np.log(2)) * span / (F(1) + span)
    for cell in range(cells):
        pull += state.gradients[link, cell] * (state.entries[link, cell] - centre)
    growth = -rate * _adam(state.span_moments[link], pull, correction)
    growth = max(growth, F(LEAST_SPAN) / span - F(1))
    for cell in range(cells):
        state.entries[link, cell] *= F(1) + growth
    state.spans[link] *= F(1) + growth
    moved: float = growth * centre
    return moved


@kernel
def _move_entries(state: State, link: int, cells: int, rate: float, correction: float) -> None:
    table, span = state.entries[link], state.spans[link]
    means, squares = state.entry_moments[link, 0], state.entry_moments[link, 1]
    typical = F(0)
    for cell in range(cells):
        held = state.stiffness[link, cell] * (table[cell] - state.used[link, cell])
        gradient = state.gradients[link, cell] + held
        means[cell] += F(1 - MOMENTUM) * (gradient - means[cell])
        squares[cell] += F(1 - MEMORY) * (gradient * gradient - squares[cell])
    for cell in range(cells):
        typical += squares[cell]
    # Plain Adam would let an entry that few rows reach wander as fast as the others learn.
    floor = typical * F(0.1 / cells) + F(1e-30)
    for cell in range(cells):
        move = means[cell] / np.sqrt((squares[cell] + floor) * correction)
        table[cell] = min(max(table[cell] - rate * span * move, F(0)), span)


@kernel
def _adam(moments: Floats, gradient: float, correction: float) -> float:
    moments[0] += F(1 - MOMENTUM) * (gradient - moments[0])
    moments[1] += F(1 - MEMORY) * (gradient * gradient - moments[1])
    step: float = moments[0] / (np.sqrt(moments[1] * correction) + F(1e-20))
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
