"""A quick imitation of technology mapping: which LUTs a netlist needs, and when each settles."""

from collections.abc import Iterable
from dataclasses import dataclass

from casper_hw.netlist.build import Netlist
from casper_hw.netlist.graph import (
    FIRST_BIT,
    ONE,
    ZERO,
    Add,
    Bits,
    Buffer,
    Greater,
    Lookup,
    Multiply,
    Node,
    Select,
    variables,
)
from casper_hw.netlist.truth import halves, index_column, support


@dataclass(frozen=True)
class _Chain:
    """A carry chain. Each position has the bits that enter it, and perhaps a bit of the sum."""

    entries: tuple[Bits, ...]
    sums: tuple[int | None, ...]


def map_to_luts(netlist: Netlist) -> tuple[int, int]:
    """The number of LUTs, and the delay in picoseconds."""
    mapper = _Mapper(netlist)
    for node, stage in zip(netlist.graph.nodes, netlist.stages, strict=True):
        mapper.add(node, stage)
    cuts = mapper.cover()
    return len(cuts) + mapper.fixed_luts, mapper.delay(cuts)


class _Mapper:
    """Gates are functions of at most one LUT's inputs. Wires are numbered in order of making."""

    def __init__(self, netlist: Netlist) -> None:
        self.netlist, self.fabric = netlist, netlist.fabric
        self.wires = {ZERO: ZERO, ONE: ONE}
        self.stages = {ZERO: 0, ONE: 0}
        self.count = FIRST_BIT
        self.gates: dict[int, Bits] = {}
        self.known: dict[tuple[object, Bits], int] = {}
        self.registers: dict[tuple[int, int], int] = {}
        self.chains: dict[int, _Chain] = {}
        self.roots: set[int] = set()
        self.fixed_luts = 0

    def add(self, node: Node, stage: int) -> None:
        operands = [tuple(self._read(bit, stage) for bit in operand) for operand in node.operands]
        wires: Iterable[int]
        match node.operation, operands:
            case Lookup(columns), [index]:
                wires = [self._function(column, index) for column in columns]
            case Select(), [(condition,), a, b]:
                wires = [
                    self._gate("select", (condition, *pair)) for pair in zip(a, b, strict=True)
                ]
            case Add(subtract), [a, b, (carry,)]:
                wires = self._adder(a, b, carry, subtract)
            case Greater(), [a, b]:
                wires = self._comparison(a, b)
            case Multiply(), [a, b]:
                self.fixed_luts += 2 * len(a) * len(b)
                wires = self._chain([a + b] + [()] * (node.width - 1))
            case Buffer(), [bits]:
                wires = bits
            case _:
                wires = [self._wire() for _ in node.bits]
        self.wires.update(zip(node.bits, wires, strict=True))
        self.stages.update(dict.fromkeys(node.bits, stage))

    def _wire(self) -> int:
        self.count += 1
        return self.count - 1

    def _read(self, bit: int, stage: int) -> int:
        wire = self.wires[bit]
        if bit < FIRST_BIT or self.stages[bit] == stage:
            return wire
        if (wire, stage) not in self.registers:
            self.registers[wire, stage] = self._wire()
            self.roots.add(wire)
        return self.registers[wire, stage]

    def _gate(self, function: object, inputs: Bits) -> int:
        if (function, inputs) not in self.known:
            self.known[function, inputs] = wire = self._wire()
            self.gates[wire] = variables(inputs)
        return self.known[function, inputs]

    def _function(self, column: int, index: Bits) -> int:
        """A function too wide for a LUT is a choice among its parts, by its top inputs."""
        places = support(column, len(index))
        if not places:
            return column & 1
        index = index[: places[-1] + 1]
        column &= (1 << (1 << len(index))) - 1
        if column == index_column(len(index) - 1, len(index)):
            return index[-1]
        if len(places) <= self.fabric.lut_inputs:
            if (column, index) not in self.known:
                self.known[column, index] = self._gate(
                    (column, index), tuple(index[p] for p in places)
                )
            return self.known[column, index]
        parts = [self._function(half, index[:-1]) for (half,) in halves([column], len(index))]
        return self._gate("select", (index[-1], *parts))

    def _adder(self, a: Bits, b: Bits, carry: int, subtract: bool) -> list[int]:
        entries = []
        for left, right in zip(a, b, strict=True):
            pair = variables((left, right))
            if not self.fabric.merges:
                entries.append(pair)
                self.fixed_luts += 1
            elif len(pair) == 2 or (pair and subtract != (ONE in (left, right))):
                entries.append((left, self._gate(("xor", subtract), tuple(sorted(pair)))))
            else:
                entries.append(pair)
        if carry != ZERO:
            return self._chain([(carry,), *entries])[1:]
        return self._chain(entries)

    def _comparison(self, a: Bits, b: Bits) -> list[int]:
        if len(variables(a + b)) <= self.fabric.lut_inputs:
            return [self._gate("greater", a + b)]
        if not self.fabric.merges:
            return self._adder(a, b, ZERO, subtract=True)[-1:]
        size = (
            self.fabric.lut_inputs // 2 if variables(a) and variables(b) else self.fabric.lut_inputs
        )
        groups = [a[low : low + size] + b[low : low + size] for low in range(0, len(a), size)]
        return self._chain([(self._gate(">", g), self._gate("==", g)) for g in groups])[-1:]

    def _chain(self, entries: list[Bits]) -> list[int]:
        sums = [self._wire() for _ in entries]
        self.chains[sums[0]] = _Chain(tuple(entries), tuple(sums))
        self.roots.update(wire for entry in entries for wire in entry)
        return sums

    def cover(self) -> dict[int, set[int]]:
        """Each LUT's inputs. A LUT takes in the gates before it for as long as they fit."""
        netlist = self.netlist
        ends = [self._read(bit, netlist.latency) for bit in netlist.graph.output_bits()]
        needed = self.roots | set(ends)
        cuts = {}
        for wire in reversed(self.gates):
            if wire in needed:
                cuts[wire] = self._cut(wire, needed)
                needed |= cuts[wire]
        return cuts

    def _cut(self, wire: int, needed: set[int]) -> set[int]:
        cut = set(self.gates[wire])
        while True:
            inner = [each for each in cut if each in self.gates and each not in needed]
            wider = [cut - {each} | set(self.gates[each]) for each in sorted(inner)]
            best = min(wider, key=len, default=None)
            if best is None or len(best) > self.fabric.lut_inputs:
                return cut
            cut = best

    def delay(self, cuts: dict[int, set[int]]) -> int:
        times = [0] * self.count
        for wire in sorted(cuts.keys() | self.chains.keys()):
            if wire in cuts:
                times[wire] = (
                    max((times[each] for each in cuts[wire]), default=0) + self.fabric.lut_ps
                )
                continue
            carry = 0
            for entry, total in zip(self.chains[wire].entries, self.chains[wire].sums):
                carry = max([carry, *(times[each] for each in entry)]) + self.fabric.ripple_ps
                times[total] = carry + self.fabric.adder_ps
        return max(times)
