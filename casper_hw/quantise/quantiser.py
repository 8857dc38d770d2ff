"""From one float network to the cheapest integer model that keeps to it."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from msgspec import structs

from casper_hw import scoring
from casper_hw.arrays import Flags, Integers
from casper_hw.data.schema import Format
from casper_hw.fixed.layout import Layout, layout_of
from casper_hw.fixed.network import Range
from casper_hw.fixed.ranges import reachable_limits
from casper_hw.fixed.simplify import simplified
from casper_hw.model import Model
from casper_hw.network.forward import outputs
from casper_hw.network.network import Network
from casper_hw.options import Budget, CoreOptions, TrainOptions
from casper_hw.quantise.curvature import Point
from casper_hw.quantise.goal import Goal, tolerance_of
from casper_hw.quantise.probes import probes
from casper_hw.quantise.prune import used
from casper_hw.quantise.rounding import Rounder
from casper_hw.quantise.subject import Subject
from casper_hw.quantise.uniform import Lengths, ladder, uniform_words
from casper_hw.quantise.word_lengths import WordChooser
from casper_hw.quantise.words import Words
from casper_hw.train.patterns import Patterns

TRAINED_ROWS = 4096
# What a LUT is worth in twice the loss, from dear to cheap.
PRICES = tuple(2.0 ** (-half / 2) for half in range(20, 84))
# Rounding is partly luck, so this many dearer prices are tried past the one that bisection finds.
LUCKY_TRIES = 3
# A loadable core has room for weights this many times as large, and words this much longer.
LOADABLE_ROOM, LOADABLE_RUNGS, LOADABLE_BIAS_BITS = 2, 2, 2
ROOM = 1.1
# Keeps the weights near to where the curvature was measured, as a multiple of the price.
DAMPING = 10


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    options: TrainOptions
    budget: Budget
    core: CoreOptions

    @property
    def loadable(self) -> bool:
        return self.core.loadable == "weights"

    @property
    def multiplies(self) -> bool:
        """Whether weights go to multipliers, where a weight's digits cost nothing."""
        return self.loadable or self.core.arch == "folded"


class Quantiser:
    """The integer network is trained towards the float one's answers, which are its twin's."""

    def __init__(
        self, subject: Subject, network: Network, request: Request, kept: Flags | None = None
    ) -> None:
        self._subject, self._network, self._request = subject, network, request
        self._kept = used(network) if kept is None else kept
        self.goal = Goal(subject, subject.twin(network), request.budget)
        self._codes, self._patterns = _lessons(subject, network)
        self._curvature = Point(network, self._patterns).curvature()
        self._rounder = Rounder(network, self._kept, self._curvature)

    def cheapest(self) -> Model:
        """The longest words stand in where none meet the goal."""
        options = self._request.options
        if self._request.multiplies or options.weight_bits or options.activation_bits:
            return self._shortest_uniform()
        chooser = WordChooser(self._subject, self._network, self._curvature)
        return self._dearest(lambda price: self.at(chooser.words(price), price))

    def _dearest(self, at_price: Callable[[float], Model]) -> Model:
        models = cache(lambda rung: at_price(PRICES[rung]))
        meets = cache(lambda rung: self.goal.is_met(models(rung)))
        found = _first(meets, len(PRICES))
        return models(next(filter(meets, range(max(found - LUCKY_TRIES, 0), found)), found))

    def _shortest_uniform(self) -> Model:
        rungs = ladder(self._request.options)
        models = cache(lambda rung: self.at(self._uniform(rungs[rung])))
        found = _first(lambda rung: self.goal.is_met(models(rung)), len(rungs))
        if self._request.loadable:
            # Later data may need more precision than this data does, and one DSP gives it free.
            spare = rungs[found + 1 : found + 1 + LOADABLE_RUNGS]
            longer = found + sum(lengths.weight_bits <= 16 for lengths in spare)
            return models(longer if self.goal.is_met(models(longer)) else found)
        if self._request.multiplies or not self.goal.is_met(models(found)):
            return models(found)
        words = self._uniform(rungs[found])
        fewer_digits = self._dearest(lambda price: self.at(words, price))
        return fewer_digits if self.goal.is_met(fewer_digits) else models(found)

    def _uniform(self, lengths: Lengths) -> Words:
        room = LOADABLE_ROOM if self._request.loadable else ROOM
        shared = self._request.multiplies
        return uniform_words(self._subject, self._network, lengths, shared=shared, room=room)

    def at(self, words: Words, price: float = 0) -> Model:
        patterns = replace(self._patterns, inputs=words.coding.inputs(self._codes))
        # Where digits are free, an output's own rounding shows how little loss still matters.
        damping = DAMPING * (price or min(output.step for output in words.outputs) ** 2 / 100)
        rounded = self._rounder.rounded(words, patterns, price, damping)
        return model_of(self._subject, self._network, rounded, self._kept, words, self._request)


def model_of(
    subject: Subject, twin: Network, rounded: Network, kept: Flags, words: Words, request: Request
) -> Model:
    model = Model(
        schema=subject.schema,
        network=words.integer_network(rounded, kept),
        twin=subject.twin(twin),
        output_formats=tuple(output.port for output in words.outputs),
        tolerance=tolerance_of(subject.schema, request.options),
        core=request.core,
    )
    if request.loadable:
        return structs.replace(model, layout=_roomy_layout(model, words))
    if request.multiplies:
        return model
    model = structs.replace(model, network=simplified(model.network))
    return _with_unsaturated_scores(model) if subject.schema.labels else model


def _roomy_layout(model: Model, words: Words) -> Layout:
    needed = layout_of(model.network)
    weight_bits = max(needed.weight_bits, words.weight_bits or 0)
    product_bits = weight_bits + max(words.source_bits)
    return Layout(weight_bits, max(needed.bias_bits, product_bits) + LOADABLE_BIAS_BITS)


def _with_unsaturated_scores(model: Model) -> Model:
    """Cuts the scores' words to what their sums can reach."""
    network, codes = model.network, model.network.code_ranges()
    cut = [structs.replace(out, limits=reachable_limits(out, codes)) for out in network.outputs]
    ends = [end for out in cut for end in (out.limits.low, out.limits.high)]
    port = Format(Range(min(-1, *ends), max(ends)).width, True, model.output_formats[0].scale)
    network = structs.replace(network, outputs=tuple(cut))
    return structs.replace(model, network=network, output_formats=(port,) * len(cut))


def _lessons(subject: Subject, network: Network) -> tuple[Integers, Patterns]:
    """Port codes, and the float network's answers to them. Rare classes count for more."""
    rows = probes(subject, subject.sample(subject.dataset.train, TRAINED_ROWS), stream=0)
    inputs = subject.encoding.inputs_of(rows.codes)
    targets, weights = outputs(network, inputs), np.ones(len(rows))
    if subject.schema.labels:
        targets = scoring.probabilities(targets)[:, -network.outputs :] - 0.5
        weights = np.bincount(rows.targets)[rows.targets] ** -0.5
    return rows.codes, Patterns(inputs, targets, weights, subject.encoding.loss)


def _first(holds: Callable[[int], bool], count: int) -> int:
    """Bisects for the first rung that holds, or else the last."""
    return bisect.bisect_left(range(count - 1), True, key=holds)
