"""A table network while it is trained: its entries are still floats, and its wiring can change.

Entries and biases are in units of their node's last bit. A node's code is its rounded sum,
in `width` bits, and a tap reads the top bits of that code.
"""

import copy
import enum
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from casper_hw.arrays import Floats, Integers

CODE_BITS = 8  # every code is held left-aligned in a byte, so that a tap is one shift
MOST_TAPS = 3
MOST_BITS = 6
MOST_ENTRIES = 1 << MOST_BITS

Taps = tuple[tuple[int, int], ...]  # (node, bits) for each axis


def rounded(entries: Floats) -> Floats:
    """Halves go up, as in the kernels."""
    whole: Floats = np.floor(entries + np.float32(0.5))
    return whole


class Kind(enum.Enum):
    INPUT = enum.auto()
    CODER = enum.auto()
    HIDDEN = enum.auto()
    OUTPUT = enum.auto()


class Loss(enum.IntEnum):
    SQUARED = enum.auto()
    LOGISTIC = enum.auto()
    SOFTMAX = enum.auto()


@dataclass(eq=False)
class Link:
    """A table connection, with an axis of `entries` for each tap. They lie from 0 to `span`."""

    taps: Taps
    entries: Floats
    span: float

    @property
    def bits(self) -> float:
        return float(np.log2(1 + self.span))

    @property
    def address_bits(self) -> int:
        return sum(bits for _, bits in self.taps)

    def rounded(self) -> Floats:
        return rounded(self.entries)

    def index(self, codes: Integers) -> Integers:
        """Each row's place in the flattened entries, from left-aligned codes (nodes, rows)."""
        index: Integers = np.zeros_like(codes[0])
        for source, bits in self.taps:
            index = index << bits | codes[source] >> CODE_BITS - bits
        return index


@dataclass(eq=False)
class Node:
    """`luts_per_bit` is what an input or a coder costs for each bit of its code that is read."""

    kind: Kind
    width: int
    bias: float = 0
    links: list[Link] = field(default_factory=list)
    tower: int = 0
    luts_per_bit: float = 0
    readable: bool = True

    @property
    def span(self) -> float:
        return sum(link.span for link in self.links)


@dataclass(eq=False)
class Draft:
    """Nodes in the order of `Kind`. An output's sum times `scale` is a logit or a z-score."""

    nodes: list[Node]
    loss: Loss
    scale: float

    def copy(self) -> "Draft":
        return copy.deepcopy(self)

    def numbers(self, *kinds: Kind) -> list[int]:
        return [number for number, node in enumerate(self.nodes) if node.kind in kinds]

    def links(self) -> Iterator[Link]:
        return (link for node in self.nodes for link in node.links)

    def readers(self) -> Integers:
        """How many taps in use read each bit of each node (nodes, bits), top bit first."""
        counts = np.zeros((len(self.nodes), MOST_BITS), dtype=np.int64)
        for number, node in reversed(list(enumerate(self.nodes))):
            if node.kind is Kind.OUTPUT or counts[number, 0]:
                for link in node.links:
                    for source, bits in link.taps:
                        counts[source, :bits] += 1
        return counts

    def bit_costs(self) -> Floats:
        """The LUTs that reading each bit of each node brings in (nodes, bits), top bit first."""
        costs = np.zeros((len(self.nodes), MOST_BITS))
        for row, node in zip(costs, self.nodes, strict=True):
            row[:] = node.luts_per_bit
            if node.kind is Kind.HIDDEN:
                row[0] += sum(link.bits for link in node.links)
        return costs

    def luts(self) -> float:
        """The cost that training works with: a table's bit and its adder's share one LUT."""
        outputs = [self.nodes[number] for number in self.numbers(Kind.OUTPUT)]
        own = sum(link.bits for node in outputs for link in node.links)
        return float(own + self.bit_costs()[self.readers() > 0].sum())

    def drop_unread(self) -> None:
        readers = self.readers()
        for number in self.numbers(Kind.HIDDEN):
            if not readers[number, 0]:
                self.nodes[number].links = []
