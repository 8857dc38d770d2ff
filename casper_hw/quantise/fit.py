"""Grows a network with weight connections, prunes it, and puts it into fixed point."""

from dataclasses import replace

from msgspec import structs
from threadpoolctl import threadpool_limits

from casper_hw.data.dataset import Dataset
from casper_hw.model import Model
from casper_hw.network.network import Network
from casper_hw.options import Budget, CoreOptions, TrainOptions
from casper_hw.progress import SILENT, Progress
from casper_hw.quantise.candidates import best_size, smallest_good
from casper_hw.quantise.features import inputs_for
from casper_hw.quantise.growth import grow_in_fixed_point
from casper_hw.quantise.outputs import in_training_units
from casper_hw.quantise.precise import MAX_NEURONS, sharpened
from casper_hw.quantise.request import Request
from casper_hw.quantise.steering import too_slow, within_budget
from casper_hw.quantise.subject import Subject
from casper_hw.quantise.uniform import check_lengths
from casper_hw.train.grow import Grown, grow


def fit_weights(
    dataset: Dataset,
    options: TrainOptions,
    budget: Budget,
    core: CoreOptions,
    progress: Progress = SILENT,
) -> Model:
    """Where a clock and a latency leave too little time, it grows again with shorter towers."""
    check_lengths(options)
    subject = Subject(dataset, inputs_for(dataset), options.seed)
    fit = grow_in_fixed_point if options.grow_in == "fixed" else _grow_in_float
    # Sums in more threads are rounded in another order, and the result must not depend on --jobs.
    with threadpool_limits(1):
        request = Request(options, budget, core)
        model, grown = fit(subject, request, progress)
        tallest = max(grown.network.towers, default=0)
        while options.tower_size is None and tallest > 1 and too_slow(model, budget):
            tallest //= 2
            progress.say(f"Growing again with towers of {tallest}, to meet --max-latency")
            request = replace(request, options=replace(options, tower_size=tallest))
            model, grown = fit(subject, request, progress)
    return structs.replace(model, growth=grown.growth, connection_crossings=grown.crossings)


def quantise(
    network: Network,
    dataset: Dataset,
    options: TrainOptions,
    budget: Budget,
    core: CoreOptions,
    progress: Progress = SILENT,
) -> Model:
    """`network` reads `features_for(dataset)`, and gives logits or values in the user's units.

    It becomes the twin as it is, unless it must be pruned to meet a budget.
    """
    check_lengths(options)
    subject = Subject(dataset, inputs_for(dataset), options.seed)
    network = in_training_units(network, subject.scaling)
    with threadpool_limits(1):
        return within_budget(subject, network, Request(options, budget, core), progress)


def _grow_in_float(subject: Subject, request: Request, progress: Progress) -> tuple[Model, Grown]:
    options, budget = request.options, request.budget
    grown = grow(subject.dataset, subject.features, options, progress)
    network, *sizes = (
        in_training_units(grown.scaling.in_user_units(each), subject.scaling)
        for each in (grown.network, *grown.sizes)
    )
    settings = grown.problem.settings
    if budget.max_error is not None:
        most = MAX_NEURONS if options.max_neurons is None else options.max_neurons
        network = sharpened(subject, network, budget.max_error, settings.tower_size, most, progress)
    elif subject.dataset.validation is not subject.dataset.train and not request.loadable:
        progress.step("Pruning")
        network = best_size(subject, network, sizes)
        network = smallest_good(subject, network, settings, budget.min_score)
    return within_budget(subject, network, request, progress), grown
