"""From a dataset to the patterns and the settings that a trainer needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from casper_hw.arrays import Floats, Integers
from casper_hw.data.dataset import Dataset, Rows
from casper_hw.network.losses import Loss
from casper_hw.network.network import Network
from casper_hw.network.twin import Feature, feature_values
from casper_hw.options import TrainOptions
from casper_hw.papers.problems import BuiltIn, built_in
from casper_hw.train.casper import CasperSettings
from casper_hw.train.patterns import Patterns, class_targets

InputsOf = Callable[[Integers], Floats]


@dataclass(frozen=True)
class Scaling:
    """An output in the user's units is the network's output times `scale`, plus `offset`."""

    scale: Floats
    offset: Floats

    def in_user_units(self, network: Network) -> Network:
        weights = network.weights.copy()
        weights[network.hidden :] *= self.scale[:, None]
        weights[network.hidden :, 0] += self.offset
        return Network(network.towers, weights)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """With no `validation` rows, growth follows the paper: until learnt, or to `max_neurons`."""

    patterns: Patterns
    validation: Patterns | None
    scaling: Scaling
    settings: CasperSettings
    max_neurons: int


def problem_of(
    dataset: Dataset,
    options: TrainOptions,
    features: tuple[Feature, ...],
    inputs_of: InputsOf | None = None,
) -> Problem:
    """`inputs_of` gives the network's inputs for port codes, where the features' are not exact."""
    paper = built_in(dataset)
    scaling = _scaling(dataset, standardise=not paper)
    loss = _loss(dataset, paper)

    def patterns(rows: Rows) -> Patterns:
        inputs = inputs_of(rows.codes) if inputs_of else feature_values(features, rows.codes)
        if loss == Loss.SQUARED:
            targets = (rows.targets - scaling.offset) / scaling.scale
        else:
            targets = class_targets(rows.targets, dataset.schema.outputs)
        return Patterns(inputs, targets, rows.weights, loss)

    train = patterns(dataset.train)
    settings = _paper_settings(paper, options) if paper else _settings(train, options)
    max_neurons = paper.max_neurons if paper else 40
    return Problem(
        patterns=train,
        validation=None if paper else patterns(dataset.validation),
        scaling=scaling,
        settings=settings,
        max_neurons=max_neurons if options.max_neurons is None else options.max_neurons,
    )


def _loss(dataset: Dataset, paper: BuiltIn | None) -> Loss:
    if not dataset.schema.labels:
        return Loss.SQUARED
    if paper:
        return Loss.ARCTANH
    return Loss.LOGISTIC if dataset.schema.outputs == 1 else Loss.SOFTMAX


def _scaling(dataset: Dataset, standardise: bool) -> Scaling:
    if dataset.schema.labels or not standardise:
        return Scaling(np.ones(dataset.schema.outputs), np.zeros(dataset.schema.outputs))
    deviation = dataset.train.targets.std(axis=0)
    return Scaling(np.where(deviation > 0, deviation, 1), dataset.train.targets.mean(axis=0))


def _paper_settings(paper: BuiltIn, options: TrainOptions) -> CasperSettings:
    return CasperSettings(
        tower_size=options.tower_size or paper.tower_size,
        period=paper.period,
        decay=paper.decay,
        stop_when_learnt=bool(paper.labels),
    )


def _settings(patterns: Patterns, options: TrainOptions) -> CasperSettings:
    return CasperSettings(
        tower_size=options.tower_size or 4, period=100, decay=0.01, max_periods=5, backfit_towers=3
    )
