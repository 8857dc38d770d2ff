"""More training for a network that has stopped growing, usually in the hardware's arithmetic."""

import numpy as np

from casper_hw.arrays import Floats
from casper_hw.network.arithmetic import Arithmetic
from casper_hw.network.network import Network
from casper_hw.train.gradient import Backpropagation
from casper_hw.train.patterns import Patterns
from casper_hw.train.rprop import Rprop, RpropSettings


def tune(
    network: Network,
    patterns: Patterns,
    arithmetic: Arithmetic | None = None,
    *,
    epochs: int = 200,
    step: float | Floats = 0.001,
    largest_step: float = 0.05,
    ridge: float = 0,
    stop_when_learnt: bool = False,
    jobs: int = 1,
) -> tuple[Network, int]:
    """The unrounded network with the least squared error that RPROP met, and its crossings.

    The first that it meets is `network`, so the result is no worse on the patterns. `step` is
    the initial step, for all weights or for each, and a step of zero holds its weight.
    """
    passes = Backpropagation(network, patterns, arithmetic, jobs)
    settings = RpropSettings(
        ridge=ridge, largest_step=largest_step, stop_when_learnt=stop_when_learnt
    )
    rprop = Rprop(passes, np.broadcast_to(step, network.weights.shape), settings)
    errors = rprop.run(epochs)
    return passes.network(rprop.state.best), len(errors) * passes.epoch_crossings
