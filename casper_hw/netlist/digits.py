"""Constant weights as signed digits, and the pairs of digits that several sums can share."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Digit(NamedTuple):
    """`sign * (source << shift)`."""

    source: int
    shift: int
    sign: int


class Pair(NamedTuple):
    """`first + sign * (second << distance)`."""

    first: int
    second: int
    distance: int
    sign: int


@dataclass(frozen=True)
class Shared:
    """Each sum's digits. Those whose source is a key of `pairs` read that subexpression."""

    sums: list[list[Digit]]
    pairs: dict[int, Pair]


def signed_digits(weight: int) -> list[tuple[int, int]]:
    """The (shift, sign) of each digit of the canonical signed-digit form, which has the fewest."""
    digits = []
    for shift in range(weight.bit_length() + 1):
        if weight & 1:
            sign = 2 - (weight & 3)
            digits.append((shift, sign))
            weight -= sign
        weight >>= 1
    return digits


def share(
    sums: Sequence[Mapping[int, int]], widths: Sequence[int], blocks: Sequence[Hashable]
) -> Shared:
    """Turns sums of {source: weight} into digits, taking out the best repeated pair until none is.

    Only sources of one block are paired, which keeps the time linear in the number of sources.
    New subexpressions are numbered after the sources.
    """
    by_block: dict[Hashable, dict[int, list[Digit]]] = defaultdict(lambda: defaultdict(list))
    for number, weights in enumerate(sums):
        for source, weight in weights.items():
            by_block[blocks[source]][number] += (Digit(source, *d) for d in signed_digits(weight))
    shared = Shared([[] for _ in sums], {})
    all_widths = list(widths)
    for digits in by_block.values():
        block = _Block(digits, all_widths)
        shared.pairs.update(block.extract())
        for number, remaining in block.sums.items():
            shared.sums[number] += remaining
    return shared


_Key = tuple[int, int, int, int]


class _Block:
    """Some sums' digits, and every place (sum, lower digit) where each pair occurs."""

    def __init__(self, sums: Mapping[int, list[Digit]], widths: list[int]) -> None:
        self.widths = widths
        self.sums: dict[int, dict[Digit, None]] = {number: {} for number in sums}
        self.places: dict[_Key, set[tuple[int, Digit]]] = defaultdict(set)
        self.grown: set[_Key] = set()
        for number, digits in sums.items():
            for digit in digits:
                self._insert(number, digit)

    def extract(self) -> dict[int, Pair]:
        pairs: dict[int, Pair] = {}
        queue: list[tuple[int, _Key]] = []
        while True:
            for key in self.grown:
                if len(self.places[key]) > 1:
                    heapq.heappush(queue, (-self._saving(key), key))
            self.grown.clear()
            if not queue:
                return pairs
            queued, key = heapq.heappop(queue)
            if -queued != self._saving(key):
                self.grown.add(key)
            elif len(places := self._disjoint_places(key)) > 1:
                pairs[self._replace(Pair(*key), places)] = Pair(*key)

    def _saving(self, key: _Key) -> int:
        """The adder bits saved: each repeat spares those where the two digits overlap."""
        first, second, distance, _ = key
        overlap = min(self.widths[first] - distance, self.widths[second])
        return (len(self.places[key]) - 1) * overlap

    def _disjoint_places(self, key: _Key) -> list[tuple[int, Digit, Digit]]:
        _, second, distance, sign = key
        used, places = set(), []
        for number, lower in sorted(self.places[key]):
            upper = Digit(second, lower.shift + distance, lower.sign * sign)
            if (number, lower) not in used:
                used.add((number, upper))
                places.append((number, lower, upper))
        return places

    def _replace(self, pair: Pair, places: list[tuple[int, Digit, Digit]]) -> int:
        source = len(self.widths)
        self.widths.append(
            max(self.widths[pair.first], self.widths[pair.second] + pair.distance) + 1
        )
        for number, lower, upper in places:
            self._remove(number, lower)
            self._remove(number, upper)
            self._insert(number, Digit(source, lower.shift, lower.sign))
        return source

    def _insert(self, number: int, digit: Digit) -> None:
        for key, lower in self._pairs_with(number, digit):
            self.places[key].add((number, lower))
            self.grown.add(key)
        self.sums[number][digit] = None

    def _remove(self, number: int, digit: Digit) -> None:
        del self.sums[number][digit]
        for key, lower in self._pairs_with(number, digit):
            self.places[key].remove((number, lower))

    def _pairs_with(self, number: int, digit: Digit) -> list[tuple[_Key, Digit]]:
        """Digits that overlap by less than half are cheaper to add apart."""
        pairs = []
        for other in self.sums[number]:
            ascending = (digit[1], digit[0]) < (other[1], other[0])
            lower, upper = (digit, other) if ascending else (other, digit)
            distance = upper[1] - lower[1]
            if 2 * distance <= self.widths[lower[0]]:
                pairs.append(((lower[0], upper[0], distance, lower[2] * upper[2]), lower))
        return pairs
