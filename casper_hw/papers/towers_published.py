"""The figures of Treadgold and Gedeon, "Exploring Architecture Variations in Constructive Cascade
Networks", by tower size. None is CasPer's single cascade.
"""

from typing import NamedTuple

from casper_hw.options import TowerSize

Size = TowerSize | None


class Spread(NamedTuple):
    mean: float
    median: float
    deviation: float


class Spirals(NamedTuple):
    """A row of Table 1. Crossings are in units of 1e8."""

    crossings: Spread
    units: Spread
    test_percent: Spread
    median_weights: int


class FanIn(NamedTuple):
    """A row of Table 3."""

    units: int
    without_summing: int
    with_summing: int | None


TABLE_1: dict[Size, Spirals] = {
    None: Spirals(
        Spread(1.12, 1.03, 0.44), Spread(11.64, 11, 2.34), Spread(98.38, 98.96, 1.73), 102
    ),
    5: Spirals(Spread(3.12, 2.38, 1.94), Spread(20.98, 20, 6.54), Spread(98.29, 98.96, 1.13), 123),
    6: Spirals(Spread(2.35, 1.88, 1.64), Spread(17.92, 18, 4.74), Spread(98.44, 98.96, 1.44), 120),
    7: Spirals(Spread(1.57, 1.31, 0.76), Spread(15.78, 14, 4.16), Spread(98.72, 98.96, 1.46), 101),
    8: Spirals(Spread(1.46, 1.3, 0.71), Spread(14.96, 15, 3.11), Spread(98.81, 98.96, 1.45), 112),
    9: Spirals(Spread(1.33, 1.3, 0.42), Spread(13.54, 14, 2.89), Spread(98.48, 98.96, 1.56), 105),
    10: Spirals(Spread(1.33, 1.27, 0.58), Spread(12.82, 13, 3.06), Spread(98.76, 98.96, 1.24), 103),
    11: Spirals(Spread(1.2, 1.05, 0.53), Spread(12, 11, 2.86), Spread(98.5, 98.96, 1.49), 102),
}
FAILURES_IN_50: dict[Size, int] = {2: 30, 3: 10, 4: 4}

# Mean FVU without noise, and with it.
TABLE_2: dict[Size, tuple[float, float]] = {
    None: (0.01298, 0.03967),
    3: (0.00827, 0.02925),
    4: (0.01005, 0.03244),
    5: (0.00801, 0.03194),
    6: (0.00820, 0.03149),
    7: (0.01047, 0.03228),
    8: (0.01110, 0.03163),
}
# Kwok and Yeung's projection pursuit, as the paper gives it.
QUOTED = {"PPL (quoted)": (0.03818, 0.09919), "PPL_B (quoted)": (0.04013, 0.08967)}

TABLE_3: dict[Size, FanIn] = {
    None: FanIn(11, 14, None),
    5: FanIn(20, 23, 8),
    6: FanIn(18, 21, 9),
    7: FanIn(14, 17, 10),
    8: FanIn(15, 18, 11),
    9: FanIn(14, 17, 12),
    10: FanIn(13, 16, 13),
    11: FanIn(11, 14, 14),
}


def row_name(size: Size) -> str:
    return "CasPer" if size is None else "grow" if size == "grow" else f"{size}-tower"
