"""The integer model's answers."""

import numpy as np

from casper_hw.arrays import Integers
from casper_hw.fixed.network import Connection, FixedNetwork, Neuron, Range, Weight


def evaluate(network: FixedNetwork, codes: Integers) -> Integers:
    """The output neurons' codes (rows, outputs) for port codes (rows, ports)."""
    ranges = network.code_ranges()
    values = list(np.ascontiguousarray(codes.T, dtype=np.int64))
    for neuron in network.coders + network.hidden:
        values.append(_code(neuron, values, ranges))
    return np.column_stack([_code(neuron, values, ranges) for neuron in network.outputs])


def _code(neuron: Neuron, values: list[Integers], ranges: list[Range]) -> Integers:
    total = np.full(len(values[0]), neuron.bias, dtype=np.int64)
    for connection in neuron.connections:
        total += _term(connection, values, ranges)
    code: Integers = np.clip(total >> neuron.shift, neuron.limits.low, neuron.limits.high)
    if neuron.activation is None:
        return code
    entries = np.array(neuron.activation.entries)
    bits = neuron.activation.fraction_bits
    segment, fraction = np.divmod(code - neuron.limits.low, 1 << bits)
    rise = np.diff(entries, append=entries[-1])
    activated: Integers = entries[segment] + (rise[segment] * fraction >> bits)
    return activated


def _term(connection: Connection, values: list[Integers], ranges: list[Range]) -> Integers:
    if isinstance(connection, Weight):
        return connection.weight * values[connection.source]
    index = np.zeros_like(values[0])
    for tap in connection.taps:
        axis = ranges[tap.source] >> tap.shift
        index = index * axis.size + (values[tap.source] >> tap.shift) - axis.low
    return np.array(connection.entries)[index]
