"""Grows a network on a dataset, and decides when to stop and which size to keep."""

from dataclasses import dataclass

import numpy as np

from casper_hw.data.dataset import Dataset
from casper_hw.model import GrowthPoint
from casper_hw.network.arithmetic import Rounding
from casper_hw.network.forward import outputs
from casper_hw.network.network import Network
from casper_hw.network.twin import Feature
from casper_hw.options import TrainOptions
from casper_hw.progress import SILENT, Progress
from casper_hw.scoring import score
from casper_hw.train.gradient import measure
from casper_hw.train.problem import InputsOf, Problem, Scaling, problem_of
from casper_hw.train.trainer import make_trainer
from casper_hw.workers import job_count


@dataclass(frozen=True)
class Grown:
    """The network that was kept, in the units of `problem.patterns`, and how growth went."""

    network: Network
    problem: Problem
    growth: tuple[GrowthPoint, ...]
    crossings: int

    @property
    def scaling(self) -> Scaling:
        return self.problem.scaling


def grow(
    dataset: Dataset,
    features: tuple[Feature, ...],
    options: TrainOptions,
    progress: Progress = SILENT,
    rounding: Rounding | None = None,
    inputs_of: InputsOf | None = None,
) -> Grown:
    problem = problem_of(dataset, options, features, inputs_of)
    jobs = job_count(options.jobs)
    trainer = make_trainer(
        options.algorithm, problem.patterns, problem.settings, options.seed, rounding, jobs
    )
    networks, errors, growth = [], [], []
    for hidden in range(problem.max_neurons + 1):
        progress.step("Growing", hidden, problem.max_neurons)
        trainer.episode()
        network = trainer.network
        arithmetic = rounding(network) if rounding else None
        networks.append(network)
        values = outputs(network, problem.patterns.inputs, arithmetic)
        values = values * problem.scaling.scale + problem.scaling.offset
        growth.append(GrowthPoint(hidden, 1 - score(dataset.schema, values, dataset.train)))
        if problem.validation is None:
            errors.append(-hidden)
        else:
            errors.append(measure(network, problem.validation, arithmetic).squared_error)
        if trainer.learnt or hidden - np.argmin(errors) >= 6:
            break
    return Grown(networks[np.argmin(errors)], problem, tuple(growth), trainer.crossings)
