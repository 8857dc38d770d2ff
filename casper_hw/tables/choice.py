"""Which of the networks that were found to build, by the validation rows and the budgets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from casper_hw import scoring
from casper_hw.arrays import Floats
from casper_hw.data.dataset import Rows
from casper_hw.errors import CheckFailed
from casper_hw.model import Model
from casper_hw.netlist.build import build_netlist
from casper_hw.netlist.estimate import estimate
from casper_hw.options import Budget
from casper_hw.tables.points import ranks

# However few the rows, a smaller core gives up at most this share of the best error, or this
# much accuracy.
MOST_ERROR_GROWTH, MOST_ACCURACY_GIVEN_UP = 0.1, 0.005
# Estimates of size and of the gap to the twin must leave room for their own error.
LUT_AIM, TOLERANCE_AIM = 0.95, 0.85


@dataclass(frozen=True, eq=False)
class Candidate:
    """`errors` (2, rows) are each validation row's, plainly and in a second view.

    That view gives each class the same say, or lets a regression's worst rows rule. Where the
    user will set the threshold, it is the surprise at the row's class, which judges them all.
    `size` is the estimated LUTs of the bare network, with no registers.
    """

    model: Model
    size: int
    errors: Floats
    score: float
    float_gap: float

    @property
    def error(self) -> float:
        return float(self.errors[0].mean())

    @cached_property
    def luts(self) -> int:
        """Of the core as it will be built. Only a budget needs this second estimate."""
        return estimate(self.model).luts


def candidate(model: Model, size: int, rows: Rows) -> Candidate:
    schema, outputs = model.schema, model.outputs(rows.codes)
    errors = scoring.row_errors(schema, outputs, rows)
    if schema.labels:
        balance = 1 / np.bincount(rows.targets)[rows.targets]
        second = errors * balance / balance.mean()
        if ranks(schema, model.core):
            shares = scoring.probabilities(outputs)[np.arange(len(rows)), rows.targets]
            second = -np.log(shares + 1e-6)
    else:
        second = errors**2
    gap = scoring.float_gap(schema, outputs, model.twin.evaluate(rows.codes))
    views = np.array([errors * rows.weights / rows.weights.mean(), second])
    return Candidate(model, size, views, 1 - float(errors.mean()), gap.rms)


def allowed(candidates: Sequence[Candidate], budget: Budget) -> list[Candidate]:
    """Those within their tolerance, and within the budgets of area and latency."""

    def fits(each: Candidate) -> bool:
        timed = budget.max_latency is not None and each.model.core.clock_mhz
        return (
            each.float_gap <= TOLERANCE_AIM * each.model.tolerance
            and (budget.max_luts is None or each.luts <= max(LUT_AIM * budget.max_luts, 1))
            and (not timed or build_netlist(each.model).latency <= (budget.max_latency or 0))
        )

    return list(filter(fits, candidates))


def choose(candidates: Sequence[Candidate], budget: Budget) -> Candidate:
    """The smallest within one paired standard error of the best, or safely past `min_score`."""
    usable = allowed(candidates, budget)
    if not usable:
        raise none_allowed(candidates)
    best = min(usable, key=lambda each: each.error)
    if budget.min_score is None:
        enough = [each for each in usable if _as_good(each, best)]
    else:
        # The held-out rows will judge, and they have their own luck too.
        floor = budget.min_score
        enough = [
            each for each in usable if each.score - 2 * _standard_error(each.errors)[0] >= floor
        ]
    return min(enough or [best], key=lambda each: (each.size, each.error))


def none_allowed(candidates: Sequence[Candidate]) -> CheckFailed:
    return CheckFailed(
        "No table network is within the budgets and the tolerance. The smallest has an estimated "
        f"{min(candidates, key=lambda each: each.size).luts} LUTs, and the least RMS gap to a float twin is "
        f"{min(each.float_gap for each in candidates):.2g}"
    )


def _standard_error(errors: Floats) -> Floats:
    spreads: Floats = errors.std(axis=1) / np.sqrt(errors.shape[1])
    return spreads


def _as_good(each: Candidate, best: Candidate) -> bool:
    gaps = each.errors - best.errors
    most = max(
        MOST_ERROR_GROWTH * best.error, MOST_ACCURACY_GIVEN_UP * bool(best.model.schema.labels)
    )
    return bool(np.all(gaps.mean(axis=1) <= np.minimum(_standard_error(gaps), [most, np.inf])))
