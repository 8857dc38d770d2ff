"""The input codes that the bench drives."""

import numpy as np

from casper_hw.arrays import Integers
from casper_hw.model import Model

DATA_ROWS = 1000
RANDOM_ROWS = 500


def choose_vectors(model: Model, data: Integers, initiation_interval: int) -> dict[str, Integers]:
    """Codes (rows, ports) of each kind. A core that takes many cycles over a row gets fewer."""
    chance = np.random.default_rng(0)
    share = min(1.0, 16 / initiation_interval)
    if len(data) > (most := max(round(DATA_ROWS * share), 200)):
        data = data[np.sort(chance.choice(len(data), most, replace=False))]
    return {
        "data": data,
        "extreme": _extremes(model, chance),
        "random": random_codes(model, max(round(RANDOM_ROWS * share), 20), chance),
    }


def port_limits(model: Model) -> tuple[Integers, Integers]:
    ports = model.network.ports
    return np.array([port.low for port in ports]), np.array([port.high for port in ports])


def random_codes(model: Model, rows: int, chance: np.random.Generator) -> Integers:
    low, high = port_limits(model)
    return chance.integers(low, high, (rows, len(low)), endpoint=True)


def _extremes(model: Model, chance: np.random.Generator) -> Integers:
    """Each port at both its ends and at both sides of its middle, and corners of all together."""
    low, high = port_limits(model)
    middle = low + (high - low) // 2
    blocks = [low[None], high[None], np.where(chance.random((16, len(low))) < 0.5, low, high)]
    for codes in (low, high, middle, np.minimum(middle + 1, high)):
        blocks.append(random_codes(model, len(low), chance))
        np.fill_diagonal(blocks[-1], codes)
    return np.unique(np.concatenate(blocks), axis=0)
