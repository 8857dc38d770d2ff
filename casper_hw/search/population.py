"""Teng and Wah's design system: a pool of partly trained networks, ranked by the comparator."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field

from msgspec.structs import replace

from casper_hw.search.arena import Arena, Candidate, Schedule
from casper_hw.search.comparator import Comparator
from casper_hw.search.extrapolation import Scale, comparator_inputs

POOL_SIZE = 10
# The paper's k: a new candidate gets the incumbent's size over this many episodes.
WARM_UP_DIVISOR = 4
# A candidate is promising unless this share of all those that reached its size did better.
PROMISING_SHARE = 0.85
# T_min and T_max as multiples of the incumbent's time, since a search has no 15 finished runs.
TIME_SPAN = 0.7, 2.8


@dataclass
class PerformanceDatabase:
    """The pool's predicted times, and in order, every prediction ever made at each size."""

    pool: dict[Candidate, float] = field(default_factory=dict)
    history: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))

    def record(self, candidate: Candidate, predicted_time: float) -> None:
        self.pool[candidate] = predicted_time
        insort(self.history[candidate.hidden], predicted_time)

    def standing(self, candidate: Candidate) -> float:
        """The share of all networks of its size that were predicted to converge sooner."""
        times = self.history[candidate.hidden]
        return bisect_left(times, self.pool[candidate]) / len(times)


@dataclass(frozen=True)
class InternalCritic:
    arena: Arena
    database: PerformanceDatabase
    comparator: Comparator
    scale: Scale

    def assess(self, candidate: Candidate) -> None:
        """The paper's three cases. A candidate that leaves the pool makes room for a new one."""
        pool = self.database.pool
        if self.arena.can_improve(candidate):
            self.database.record(candidate, self._predicted_time(candidate))
        else:
            pool.pop(candidate, None)
        if candidate.converged:
            for outgrown in [other for other in pool if not self.arena.can_improve(other)]:
                del pool[outgrown]

    def _predicted_time(self, candidate: Candidate) -> float:
        inputs = comparator_inputs(candidate.trainer.trace, self.scale)
        return float(self.comparator.relative_time(inputs))


@dataclass(frozen=True)
class HeuristicsManager:
    arena: Arena
    database: PerformanceDatabase

    def generate(self) -> Generator[Candidate, None, Candidate]:
        """Warms up a new candidate, which in a full pool takes the place of the worst."""
        pool = self.database.pool
        if len(pool) >= POOL_SIZE:
            del pool[max(pool, key=pool.__getitem__)]
        candidate = self.arena.new()
        warm = math.ceil((self.arena.limit + 1) / WARM_UP_DIVISOR)
        while candidate.hidden < warm and self.arena.can_improve(candidate):
            yield candidate
        return candidate


@dataclass(frozen=True)
class ResourceScheduler:
    database: PerformanceDatabase

    def choose(self) -> Candidate | None:
        """The promising candidate that should converge first, or None to ask for a new one."""
        database, pool = self.database, self.database.pool
        if len(pool) < POOL_SIZE:
            return None
        promising = (each for each in pool if database.standing(each) < PROMISING_SHARE)
        return min(promising, key=pool.__getitem__, default=None)


def population(arena: Arena, comparator: Comparator) -> Schedule:
    """The cycle of selection, training and generation. The arena must have an incumbent."""
    assert arena.incumbent
    scale = arena.incumbent.scale
    shortest, longest = (share * scale.longest for share in TIME_SPAN)
    database = PerformanceDatabase()
    critic = InternalCritic(
        arena, database, comparator, replace(scale, shortest=shortest, longest=longest)
    )
    manager, scheduler = HeuristicsManager(arena, database), ResourceScheduler(database)
    while arena.limit >= 0:
        candidate = scheduler.choose()
        if candidate:
            yield candidate
        else:
            candidate = yield from manager.generate()
        critic.assess(candidate)
