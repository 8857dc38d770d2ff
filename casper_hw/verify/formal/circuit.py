"""A core as gates and flip-flops, and its clock cycles laid out side by side in a `Graph`."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from casper_hw.verify.formal.graph import FALSE, TRUE, Graph

Pins = Mapping[str, Sequence[int]]
SYMBOL = re.compile(r"^([io])(\d+) (\w+)(?:\[(\d+)\])?$", re.MULTILINE)


class Circuit:
    """Read from the ASCII file that Yosys's `write_aiger -symbols` gives."""

    def __init__(self, aiger: str) -> None:
        header, *lines = aiger.splitlines()
        counts = [int(count) for count in header.split()[2:6]]
        rows = ([int(word) for word in line.split()] for line in lines)
        inputs, latches, outputs, gates = ([next(rows) for _ in range(count)] for count in counts)
        self.next_state = {latch: source for latch, source, *_ in latches}
        self.gates = {gate: (first, second) for gate, first, second in gates}
        bits: dict[str, dict[int, int]] = defaultdict(dict)
        for kind, place, name, bit in SYMBOL.findall(aiger):
            bits[name][int(bit or 0)] = (inputs if kind == "i" else outputs)[int(place)][0]
        self.pins = {name: [word[bit] for bit in sorted(word)] for name, word in bits.items()}
        self._constants: dict[frozenset[tuple[int, int]], dict[int, int]] = {}

    def constants(self, known: dict[int, int]) -> dict[int, int]:
        """The nodes that are constant when these inputs and flip-flops are."""
        key = frozenset(known.items())
        if key not in self._constants:
            levels = self._constants[key] = {FALSE: FALSE} | known
            for gate, (first, second) in self.gates.items():
                one = levels.get(first & ~1, 2) ^ first & 1
                other = levels.get(second & ~1, 2) ^ second & 1
                if FALSE in (one, other) or one == other == TRUE:
                    levels[gate] = one & other
        return self._constants[key]


class Cycle:
    """One clock cycle. Inputs that are not driven are free, and so is the first cycle's state.

    Logic is copied into the graph only when something asks for it, so a row's way through a
    pipeline costs one copy of the core, whatever its depth.
    """

    def __init__(
        self, circuit: Circuit, graph: Graph, driven: Pins, before: "Cycle | None" = None
    ) -> None:
        self.circuit, self.graph, self._before = circuit, graph, before
        given = {
            node: literal
            for name, literals in driven.items()
            for node, literal in zip(circuit.pins[name], literals, strict=True)
        }
        known = {node: literal for node, literal in given.items() if literal <= TRUE}
        if before:
            for latch, source in circuit.next_state.items():
                if source & ~1 in before._constants:
                    known[latch] = before._constants[source & ~1] ^ source & 1
        self._constants: dict[int, int] = circuit.constants(known)
        self._copies = given

    def then(self, driven: Pins) -> "Cycle":
        return Cycle(self.circuit, self.graph, driven, self)

    def word(self, *names: str) -> list[int]:
        return [self._literal(bit) for name in names for bit in self.circuit.pins[name]]

    def bit(self, name: str) -> int:
        return self.word(name)[0]

    def state(self) -> list[int]:
        return [self._literal(latch) for latch in self.circuit.next_state]

    def _literal(self, literal: int) -> int:
        # A stack, since carry chains run deeper than Python's calls may.
        waiting = [(self, literal & ~1)]
        while waiting:
            cycle, node = waiting[-1]
            if needs := cycle._copy(node):
                waiting += needs
            else:
                waiting.pop()
        return self._copied(literal)

    def _copy(self, node: int) -> list[tuple["Cycle", int]]:
        """Copies a node into the graph, or returns the nodes that must be copied first."""
        if node in self._constants or node in self._copies:
            return []
        if node in self.circuit.gates:
            cycle, sources = self, list(self.circuit.gates[node])
        elif self._before and node in self.circuit.next_state:
            cycle, sources = self._before, [self.circuit.next_state[node], TRUE]
        else:
            self._copies[node] = self.graph.free()
            return []
        nodes = [source & ~1 for source in sources]
        needs = [(cycle, n) for n in nodes if n not in cycle._constants and n not in cycle._copies]
        if not needs:
            self._copies[node] = self.graph.both(*map(cycle._copied, sources))
        return needs

    def _copied(self, literal: int) -> int:
        node = literal & ~1
        return (self._constants if node in self._constants else self._copies)[node] ^ literal & 1
