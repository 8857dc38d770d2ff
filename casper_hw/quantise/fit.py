"""Grows a network with weight connections, prunes it, and puts it into fixed point."""

from msgspec import structs
from threadpoolctl import threadpool_limits

from casper_hw.data.dataset import Dataset
from casper_hw.model import Model
from casper_hw.network.network import Network
from casper_hw.options import Budget, CoreOptions, TrainOptions
from casper_hw.progress import SILENT, Progress
from casper_hw.quantise.features import inputs_for
from casper_hw.quantise.outputs import in_training_units
from casper_hw.quantise.quantiser import Quantiser, Request
from casper_hw.quantise.subject import Subject
from casper_hw.quantise.uniform import check_lengths
from casper_hw.train.grow import grow


def fit_weights(
    dataset: Dataset,
    options: TrainOptions,
    budget: Budget,
    core: CoreOptions,
    progress: Progress = SILENT,
) -> Model:
    check_lengths(options)
    subject = Subject(dataset, inputs_for(dataset), options.seed)
    grown = grow(dataset, subject.features, options, progress)
    model = quantise(
        grown.scaling.in_user_units(grown.network), dataset, options, budget, core, progress
    )
    return structs.replace(model, growth=grown.growth, connection_crossings=grown.crossings)


def quantise(
    network: Network,
    dataset: Dataset,
    options: TrainOptions,
    budget: Budget,
    core: CoreOptions,
    progress: Progress = SILENT,
) -> Model:
    """`network` reads `features_for(dataset)`, and gives logits or values in the user's units."""
    check_lengths(options)
    progress.step("Training in fixed point")
    subject = Subject(dataset, inputs_for(dataset), options.seed)
    network = in_training_units(network, subject.scaling)
    with threadpool_limits(1):
        return Quantiser(subject, network, Request(options, budget, core)).cheapest()
