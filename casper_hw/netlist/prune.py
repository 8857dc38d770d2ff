"""The pass that drops every bit on which no output depends."""

from collections.abc import Iterable

from casper_hw.netlist.builder import Builder, rewrite
from casper_hw.netlist.graph import (
    ZERO,
    Add,
    Bits,
    Buffer,
    Graph,
    Input,
    Lookup,
    Multiply,
    Node,
    Parameter,
    Select,
)
from casper_hw.netlist.truth import support


def prune(graph: Graph) -> Graph:
    """Inputs and parameters stay, used or not."""
    live = set(graph.output_bits())
    places: dict[int, list[int]] = {}
    for node in reversed(graph.nodes):
        places[node.bits[0]] = [place for place, bit in enumerate(node.bits) if bit in live]
        if places[node.bits[0]]:
            live.update(_needs(node, places[node.bits[0]]))
    return rewrite(graph, lambda builder, node: _narrowed(builder, node, places[node.bits[0]]))


def _needs(node: Node, places: list[int]) -> Iterable[int]:
    """The bits on which the node's bits at `places` depend."""
    match node.operation, node.operands:
        case Add(), (a, b, carry):
            return a[: places[-1] + 1] + b[: places[-1] + 1] + carry
        case Lookup(columns), (index,):
            return (index[p] for place in places for p in support(columns[place], len(index)))
        case Select(), (condition, a, b):
            return (*condition, *(operand[place] for operand in (a, b) for place in places))
        case Buffer(), (bits,):
            return (bits[place] for place in places)
    return node.reads()


def _narrowed(builder: Builder, node: Node, places: list[int]) -> Bits | None:
    if isinstance(node.operation, Input | Parameter):
        return None
    if not places:
        return ()
    kept = [tuple(operand[p] for p in places if p < len(operand)) for operand in node.operands]
    match node.operation, node.operands:
        case Add(subtract), (a, b, (carry,)):
            return builder.add(a, b, places[-1] + 1, node.label, carry, subtract)
        case Multiply(), operands:
            return builder.node(node.operation, operands, places[-1] + 1, node.label)
        case Lookup(columns, merged), (index,):
            bits = builder.lookup(index, [columns[place] for place in places], node.label, merged)
        case Select(), ((condition,), _, _):
            bits = builder.select(condition, kept[1], kept[2], node.label)
        case Buffer(), _:
            bits = builder.node(node.operation, kept, len(places), node.label)
        case _:
            return None
    by_place = dict(zip(places, bits, strict=True))
    return tuple(by_place.get(place, ZERO) for place in range(node.width))
