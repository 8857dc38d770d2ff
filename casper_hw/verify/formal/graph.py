"""And-inverter graphs, in AIGER's numbering: a literal is twice its node, plus one if inverted."""

from collections.abc import Iterable, Sequence
from functools import reduce

FALSE, TRUE = 0, 1


class Graph:
    """Logic with no state. Equal gates are made once, so equal circuits meet in one literal."""

    def __init__(self) -> None:
        self._inputs: list[int] = []
        self._gates: dict[tuple[int, int], int] = {}

    def free(self) -> int:
        """A new input, over whose values a proof ranges."""
        self._inputs.append(self._next_literal())
        return self._inputs[-1]

    def both(self, first: int, second: int) -> int:
        first, second = sorted((first, second))
        if first == FALSE or first == second ^ 1:
            return FALSE
        if first in (TRUE, second):
            return second
        return self._gates.setdefault((first, second), self._next_literal())

    def any(self, literals: Iterable[int]) -> int:
        return reduce(self.both, (literal ^ 1 for literal in literals), TRUE) ^ 1

    def differ(self, firsts: Sequence[int], seconds: Sequence[int]) -> int:
        pairs = zip(firsts, seconds, strict=True)
        return self.any(self.any((self.both(a, b ^ 1), self.both(a ^ 1, b))) for a, b in pairs)

    def tally(self, literals: Sequence[int]) -> list[int]:
        """Item n is true when more than n of the literals are."""
        counts = [FALSE] * len(literals)
        for literal in literals:
            pairs = zip(counts, [TRUE, *counts], strict=False)
            counts = [self.any((count, self.both(fewer, literal))) for count, fewer in pairs]
        return counts

    def aiger(self, outputs: Sequence[int]) -> str:
        """The ASCII form. Input literal N is called `free_N`, and output N `broken_N`."""
        needed = {output & ~1 for output in outputs}
        gates = []
        for (first, second), gate in reversed(self._gates.items()):
            if gate in needed:
                needed |= {first & ~1, second & ~1}
                gates.append(f"{gate} {first} {second}")
        inputs = [literal for literal in self._inputs if literal in needed]
        return "\n".join(
            [
                f"aag {self._next_literal() // 2} {len(inputs)} 0 {len(outputs)} {len(gates)}",
                *map(str, [*inputs, *outputs]),
                *reversed(gates),
                *(f"i{place} free_{literal}" for place, literal in enumerate(inputs)),
                *(f"o{place} broken_{place}" for place in range(len(outputs))),
                "",
            ]
        )

    def _next_literal(self) -> int:
        return 2 * (1 + len(self._inputs) + len(self._gates))
