"""Makes graphs. Whatever can be wiring or a constant becomes that, and not a node."""

from collections.abc import Callable, Sequence

from casper_hw.netlist.graph import (
    FIRST_BIT,
    ONE,
    ZERO,
    Add,
    Bits,
    Graph,
    Label,
    Lookup,
    Node,
    Operation,
    Select,
    padded,
    variables,
)
from casper_hw.netlist.truth import (
    Tabulated,
    columns_of,
    entries_of,
    index_column,
    reindexing,
    support,
)


class Builder:
    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._next_bit = FIRST_BIT
        self._lut_nodes: dict[int, int] = {}

    def graph(self, outputs: Sequence[Bits]) -> Graph:
        return Graph(tuple(self._nodes), tuple(outputs))

    def node(
        self, operation: Operation, operands: Sequence[Bits], width: int, label: Label
    ) -> Bits:
        bits = tuple(range(self._next_bit, self._next_bit + width))
        self._next_bit += width
        self._nodes.append(Node(operation, tuple(operands), bits, label))
        if isinstance(operation, Lookup | Select):
            self._lut_nodes |= dict.fromkeys(bits, len(self._nodes))
        return bits

    def add(
        self, a: Bits, b: Bits, width: int, label: Label, carry: int = ZERO, subtract: bool = False
    ) -> Bits:
        """Unsigned `a + b + carry` or `a - b - carry`. Low bits that meet only zeros pass by."""
        a, b = padded(a, width), padded(b, width)
        low = 0
        while low < width and carry == ZERO and ZERO in (b[low], b[low] if subtract else a[low]):
            low += 1
        passed = tuple(map(max, a[:low], b[:low]))
        if low == width:
            return passed
        if not subtract:
            # A carry chain takes its left operand as a wire, so a constant is cheapest there.
            pairs = [(y, x) if y == ONE else (x, y) for x, y in zip(a, b, strict=True)]
            a, b = zip(*pairs, strict=True)
        return passed + self.node(Add(subtract), (a[low:], b[low:], (carry,)), width - low, label)

    def table(self, table: Tabulated, width: int, label: Label, merged: bool = False) -> Bits:
        """The low `width` bits of a function's entries."""
        return self.lookup(table.bits, columns_of(table.entries, width), label, merged)

    def lookup(
        self, index: Bits, columns: Sequence[int], label: Label, merged: bool = False
    ) -> Bits:
        """One bit for each truth table. Only distinct ones that need logic make the node."""
        if variables(index) != index:
            columns, index = _reindexed(columns, index, variables(index)), variables(index)
        inputs = len(index)
        known = {0: ZERO, (1 << (1 << inputs)) - 1: ONE}
        known |= {index_column(place, inputs): bit for place, bit in enumerate(index)}
        if logic := [column for column in dict.fromkeys(columns) if column not in known]:
            places = {place for column in logic for place in support(column, inputs)}
            needed = self._in_mapping_order([index[place] for place in sorted(places)])
            lookup = Lookup(tuple(_reindexed(logic, index, needed)), merged)
            known |= zip(logic, self.node(lookup, (needed,), len(logic), label), strict=True)
        return tuple(known[column] for column in columns)

    def _in_mapping_order(self, index: list[int]) -> Bits:
        """Bits that come from LUTs go to the top of an index, with their nodes taking turns.

        A mapper blends the logic behind an index's low bits into the table, most of all where
        they share inputs. That costs about a fifth more LUTs.
        """
        nodes = {bit: self._lut_nodes[bit] for bit in index if bit in self._lut_nodes}

        def turn(bit: int) -> int:
            return sum(node == nodes.get(bit) and other <= bit for other, node in nodes.items())

        return tuple(sorted(index, key=turn))

    def select(self, condition: int, a: Bits, b: Bits, label: Label) -> Bits:
        """`a` if the condition is 1, and `b` if not."""
        width = max(len(a), len(b))
        pairs = list(zip(padded(a, width), padded(b, width), strict=True))
        if condition < FIRST_BIT:
            return padded(a if condition == ONE else b, width)
        known = {(x, y): x for x, y in pairs if x == y} | {(ONE, ZERO): condition}
        if logic := [pair for pair in dict.fromkeys(pairs) if pair not in known]:
            operands = ((condition,), *zip(*logic, strict=True))
            known |= zip(logic, self.node(Select(), operands, len(logic), label), strict=True)
        return tuple(known[pair] for pair in pairs)


def _reindexed(columns: Sequence[int], old: Bits, new: Bits) -> Sequence[int]:
    if old == new:
        return columns
    places = reindexing(old, new)
    return [columns_of(entries_of(column, len(old))[places], 1)[0] for column in columns]


Rule = Callable[[Builder, Node], Bits | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """A new graph in which `rule` makes each node's bits, or returns None to keep the node.

    The rule sees the node with its old bits, and with operands that belong to the new graph.
    """
    builder = Builder()
    new = {ZERO: ZERO, ONE: ONE}
    for node in graph.nodes:
        operands = tuple(tuple(map(new.__getitem__, operand)) for operand in node.operands)
        bits = rule(builder, Node(node.operation, operands, node.bits, node.label))
        if bits is None:
            bits = builder.node(node.operation, operands, node.width, node.label)
        new.update(zip(node.bits, padded(bits, node.width), strict=True))
    return builder.graph([tuple(new[bit] for bit in output) for output in graph.outputs])
