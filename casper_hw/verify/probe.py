"""Looks inside the integer model: each sum, and how small a fault in it would reach a port."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from casper_hw.arrays import Floats, Integers
from casper_hw.fixed.evaluate import evaluate
from casper_hw.fixed.network import FixedNetwork, Neuron, Range, Table, Weight
from casper_hw.model import Model
from casper_hw.scoring import class_scores, classes

UNBOUNDED = Range(-(1 << 62), 1 << 62)
UNSEEN = 1e6


@dataclass(frozen=True)
class Trace:
    """Every value (ports and then all neurons, rows), and every neuron's sum (neurons, rows)."""

    values: Integers
    sums: Integers


class Probe:
    """Neurons are numbered as in `FixedNetwork.neurons`. All arithmetic is `evaluate`'s own."""

    def __init__(self, model: Model) -> None:
        network = model.network
        self.network = network
        self.neurons = network.neurons
        self.ports = len(network.ports)
        self.first_output = len(self.neurons) - len(network.outputs)
        self.ranges = (*network.code_ranges(), *(n.code_range for n in network.outputs))
        self.picks_class = bool(model.schema.labels) and not model.core.scores
        self.shifts = np.array([[neuron.shift] for neuron in self.neurons])
        self.sources = [{s for c in n.connections for s in c.sources} for n in self.neurons]

    def trace(self, codes: Integers) -> Trace:
        trace = Trace(
            np.zeros((len(self.ranges), len(codes)), np.int64),
            np.zeros((len(self.neurons), len(codes)), np.int64),
        )
        trace.values[: self.ports] = codes.T
        for number in range(len(self.neurons)):
            self._update(trace, number)
        return trace

    def winners(self, codes: Integers) -> Integers:
        return classes(evaluate(self.network, codes))

    def entry_numbers(self, table: Table, trace: Trace) -> Integers:
        numbered = replace(table, entries=tuple(range(len(table.entries))))
        return _alone(Neuron(0, (numbered,), 0, UNBOUNDED), self.ranges, trace.values)

    def readers(self, number: int) -> list[int]:
        """The neurons that a fault in this one's code can reach."""
        reached = {self.ports + number}
        for later in range(number + 1, len(self.neurons)):
            if self.sources[later] & reached:
                reached.add(self.ports + later)
        return sorted(value - self.ports for value in reached)[1:]

    def steps_to_show(self, trace: Trace, number: int, direction: int) -> Floats:
        """For each row, how many codes wrong a neuron must be before an output port is wrong.

        One step is tried. If that does not show, the answer is estimated from how near it came.
        """
        faulty = Trace(trace.values.copy(), trace.sums.copy())
        value, limits = faulty.values[self.ports + number], self.ranges[self.ports + number]
        np.clip(value + direction, limits.low, limits.high, out=value)
        faulty.sums[number] += direction << self.neurons[number].shift
        for reader in self.readers(number):
            self._update(faulty, reader)
        shown = (self._answers(faulty) != self._answers(trace)).any(axis=1)
        if self.picks_class:
            winners = self._answers(trace)
            before = self._leads(trace, winners)
            closing = before - self._leads(faulty, winners)
        else:
            before = np.ones((1, 1))
            closing = np.abs(self._levels(faulty) - self._levels(trace))
        estimates = (np.abs(before) + 1 / UNSEEN) / np.maximum(closing, 1 / UNSEEN**2)
        return np.where(shown, 1, 2 + np.minimum(estimates.min(axis=1), UNSEEN))

    def margins(self, trace: Trace) -> Floats:
        """The winning class's lead in output codes: a cheap stand-in for `steps_to_show`."""
        if not self.picks_class:
            return np.ones(trace.values.shape[1])
        lead: Floats = np.sort(self._leads(trace, self._answers(trace)), axis=1)[:, 1]
        return 1 + np.abs(lead)

    def _leads(self, trace: Trace, winners: Integers) -> Floats:
        levels = self._levels(trace)
        # A lone output wins from its code 1 upwards.
        scores = class_scores(levels - 1 if levels.shape[1] == 1 else levels)
        leads: Floats = np.take_along_axis(scores, winners, axis=1) - scores
        return leads

    def _levels(self, trace: Trace) -> Floats:
        """The outputs' sums (rows, outputs), in codes but not yet rounded."""
        levels: Floats = (trace.sums / 2.0**self.shifts)[self.first_output :].T
        return levels

    def _answers(self, trace: Trace) -> Integers:
        outputs = trace.values[self.ports + self.first_output :].T
        return classes(outputs)[:, None] if self.picks_class else outputs

    def _update(self, trace: Trace, number: int) -> None:
        neuron = self.neurons[number]
        bare = Neuron(neuron.bias, neuron.connections, 0, UNBOUNDED)
        trace.sums[number] = _alone(bare, self.ranges, trace.values)
        rest = replace(neuron, bias=0, connections=(Weight(0, 1),))
        trace.values[self.ports + number] = _alone(rest, (UNBOUNDED,), trace.sums[number][None])


def _alone(neuron: Neuron, ranges: tuple[Range, ...], values: Integers) -> Integers:
    """One neuron's code, with every value that it may read given as a port."""
    return evaluate(FixedNetwork(ranges, (), (), (neuron,)), values.T)[:, 0]
