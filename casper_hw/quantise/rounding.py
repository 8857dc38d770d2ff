"""Trains a network in the hardware's arithmetic while its weights are fixed a few at a time.

Each weight takes as many signed digits as are worth their price, which may be none, and the
weights that are still free move to make up for its error (Hassibi and Stork's optimal brain
surgeon, applied to rounding). Between batches the free weights train on, with the forward pass
exactly the hardware's, so they also make up for rounded inputs, sums and activations.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from casper_hw.arrays import Flags, Floats, Integers
from casper_hw.network.network import Network
from casper_hw.quantise.curvature import Block, Curvature, Point
from casper_hw.quantise.words import Words
from casper_hw.train.patterns import Patterns

# The shares of the weights that are fixed when training goes on.
BATCH_ENDS = (0, 0.5, 0.8, 1)
STEPS_PER_BATCH = 2
# Damping keeps the weights near to where the curvature was measured. It is a multiple of the
# price's root, since what the curvature misses grows as the fourth power of a move.
DAMPING = 0.03
# Each weight is also damped by a share of its own curvature: this multiple of the above, at most.
OWN_DAMPING, MOST_OWN_DAMPING = 100, 0.005
# An adder is about this much wider than its source, in bits and so in LUTs.
CARRY_BITS = 2


@dataclass(frozen=True)
class _Queue:
    """A block's weights in the order that they are fixed, with the biases last.

    `root` is upper triangular, and `root.T @ root` is the inverse curvature. Its lower right
    corners give the same for the weights that are still free.
    """

    places: Integers
    root: Floats
    weights: int

    def fixed_by(self, share: float) -> int:
        return round(share * self.weights)


class Rounder:
    """Rounds one network at any word lengths and price, from one measure of its curvature."""

    def __init__(self, network: Network, kept: Flags, curvature: Curvature) -> None:
        self.network, self.kept = network, kept
        self._blocks = [self._ordered(block) for block in curvature.blocks(kept)]

    def _ordered(self, block: Block) -> Block:
        """Neuron by neuron, so that later neurons can make up for earlier ones."""
        order = np.argsort(self._is_bias(block.places), kind="stable")
        return Block(block.places[order], block.matrix[np.ix_(order, order)])

    def _is_bias(self, places: Integers) -> Flags:
        first_column: Flags = places % self.kept.shape[1] == 0
        return first_column

    def rounded(self, words: Words, patterns: Patterns, price: float) -> Network:
        """`price` is the rise in twice the loss that one LUT less is worth."""
        # Free digits move no weight far, and an output's rounding shows how little loss matters.
        finest = min(output.step for output in words.outputs)
        damping = DAMPING * math.sqrt(price) if price else finest**2 / 10
        queues = [self._queue(block, damping) for block in self._blocks]
        arithmetic = words.arithmetic(self.kept)
        prices = price * (np.array([0, *words.source_bits]) + CARRY_BITS)
        network = Network(self.network.towers, self.network.weights / words.gains)
        for done, wanted in itertools.pairwise(BATCH_ENDS):
            network = _trained(Point(network, patterns, arithmetic), queues, done)
            for queue in queues:
                batch = range(queue.fixed_by(done), queue.fixed_by(wanted))
                network = _fixed(network, queue, batch, words, prices)
        return _trained(Point(network, patterns, arithmetic), queues, 1)

    def _queue(self, block: Block, damping: float) -> _Queue:
        own = min(OWN_DAMPING * damping, MOST_OWN_DAMPING)
        damped = block.matrix + np.diag(damping + own * np.diag(block.matrix))
        root = np.triu(np.linalg.inv(np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]))
        return _Queue(block.places, root, int((~self._is_bias(block.places)).sum()))


def _trained(point: Point, queues: list[_Queue], fixed_share: float) -> Network:
    """Gauss-Newton steps on the free weights, kept only where the hardware's loss falls."""
    for _ in range(STEPS_PER_BATCH):
        gradient, change = point.gradient(), np.zeros_like(point.network.weights)
        for queue in queues:
            start = queue.fixed_by(fixed_share)
            free, root = queue.places[start:], queue.root[start:, start:]
            change.flat[free] = -root.T @ (root @ gradient.flat[free])
        tries = (point.moved(change * length) for length in (1, 1 / 4))
        better = next((each for each in tries if each.loss < point.loss), None)
        if better is None:
            break
        point = better
    return point.network


def _fixed(network: Network, queue: _Queue, batch: range, words: Words, prices: Floats) -> Network:
    values = network.weights.flat[queue.places]
    steps = words.weight_steps.flat[queue.places]
    # What a digit must take off the squared error of each integer weight.
    gains = prices[queue.places % len(prices)] * (np.diag(queue.root) / steps) ** 2
    for place in batch:
        code = few_digits(values[place] / steps[place], gains[place], words.largest_weight)
        error = values[place] - code * steps[place]
        values[place:] -= error / queue.root[place, place] * queue.root[place, place:]
    weights = network.weights.copy()
    weights.flat[queue.places] = values
    return Network(network.towers, weights)


def few_digits(value: float, least_gain: float, limit: float = math.inf) -> int:
    """An integer near `value`, made of signed digits that each cut the squared error enough."""
    value = min(max(value, -limit), limit)
    total = 0
    while abs(rest := value - total) > 0.5:
        digit = int(math.copysign(1 << max(math.floor(math.log2(abs(rest) * 4 / 3)), 0), rest))
        if rest**2 - (rest - digit) ** 2 <= least_gain:
            break
        total += digit
    return int(min(max(total, -limit), limit))
