"""`build --like`: a model for new data that keeps an earlier model's ports."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from msgspec import structs

from casper_hw.data.dataset import Dataset
from casper_hw.data.schema import Format
from casper_hw.errors import InputError
from casper_hw.fit import fit_model
from casper_hw.fixed.evaluate import evaluate
from casper_hw.fixed.network import Connection, Neuron, Range, Table, Weight
from casper_hw.model import Model
from casper_hw.options import Budget, TrainOptions
from casper_hw.progress import SILENT, Progress
from casper_hw.quantise.like import retrain

# Scores are rescaled to an old port by a factor of this many bits.
FACTOR_BITS = 10


def fit_like(
    earlier: Model,
    dataset: Dataset,
    options: TrainOptions,
    budget: Budget,
    progress: Progress = SILENT,
) -> Model:
    """A folded or loadable core keeps its whole layout. Any other is trained afresh.

    The dataset must have been loaded with the earlier model's schema.
    """
    core = earlier.core
    dataset = _for_the_output_ports(earlier, dataset)
    options = replace(options, tolerance=options.tolerance or earlier.tolerance)
    if core.loadable or core.arch == "folded":
        if options != TrainOptions(
            seed=options.seed, jobs=options.jobs, tolerance=options.tolerance
        ):
            raise InputError(
                "--like keeps a folded or loadable core's network and word lengths, "
                "so it takes none of the options that choose them"
            )
        if core.loadable == "threshold":
            return _with_best_threshold(earlier, dataset)
        return retrain(earlier, dataset, options, budget, progress)
    if options.connections is None:
        connections = (each for neuron in earlier.network.neurons for each in neuron.connections)
        tabled = any(isinstance(each, Table) for each in connections)
        options = replace(options, connections="tables" if tabled else "weights")
    model = fit_model(dataset, options, budget, core, progress)
    return _with_score_ports(model, earlier.output_formats[0]) if core.scores else model


def _for_the_output_ports(earlier: Model, dataset: Dataset) -> Dataset:
    """Declares each regression output's port, and refuses targets that it cannot carry."""
    if earlier.schema.labels:
        return dataset
    columns, targets = [], dataset.pooled().targets.T
    for column, port, seen in zip(
        earlier.schema.values, earlier.output_formats, targets, strict=True
    ):
        low, high = (end * port.scale + port.offset for end in (port.low, port.high))
        if seen.min() < low - port.scale / 2 or seen.max() > high + port.scale / 2:
            raise InputError(
                f"Target {column.name!r} runs from {seen.min():g} to {seen.max():g}, and the port "
                f"of the model that --like names carries only {low:g} to {high:g}"
            )
        columns.append(structs.replace(column, format=port))
    return replace(dataset, schema=structs.replace(dataset.schema, values=tuple(columns)))


def _with_best_threshold(earlier: Model, dataset: Dataset) -> Model:
    """The threshold with the least weighted error, midway between the scores on either side."""
    built, rows = earlier.as_built(), dataset.pooled()
    scores, places = np.unique(evaluate(built.network, rows.codes), return_inverse=True)
    # Raising the threshold past a row mends a first-class row, and spoils a second-class one.
    errors = np.bincount(places.ravel(), rows.weights * (2 * rows.targets - 1)).cumsum()
    if len(scores) == 1:
        return built
    best = int(errors[:-1].argmin())
    return built.with_threshold(int(scores[best] + scores[best + 1] - 1) // 2)


def _with_score_ports(model: Model, port: Format) -> Model:
    """A classifier's outputs share one format, so one factor carries them all to the old port."""
    own = model.output_formats[0]
    mantissa, exponent = np.frexp(own.scale / port.scale)
    factor = Fraction(round(mantissa * 2**FACTOR_BITS), 2**FACTOR_BITS) * Fraction(2) ** int(
        exponent
    )
    offset = (own.offset - port.offset) / port.scale
    outputs = tuple(_rescaled(each, factor, offset, port) for each in model.network.outputs)
    network = structs.replace(model.network, outputs=outputs)
    return structs.replace(model, network=network, output_formats=(port,) * len(outputs))


def _rescaled(neuron: Neuron, factor: Fraction, offset: float, port: Format) -> Neuron:
    """The neuron's old code times `factor`, plus `offset`, rounded only once."""
    per_unit = factor / (1 << neuron.shift)
    times, shift = per_unit.numerator, per_unit.denominator.bit_length() - 1
    centred = neuron.bias - ((1 << neuron.shift) - 1) / 2
    bias = round(centred * times + offset * (1 << shift) + ((1 << shift) - 1) / 2)
    connections = tuple(_times(each, times) for each in neuron.connections)
    return Neuron(bias, connections, shift, Range(port.low, port.high))


def _times(connection: Connection, times: int) -> Connection:
    if isinstance(connection, Weight):
        return Weight(connection.source, connection.weight * times)
    return Table(connection.taps, tuple(entry * times for entry in connection.entries))
