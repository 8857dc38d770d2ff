"""For a component that puts a bus around another."""

from collections.abc import Collection

from amaranth import Module
from amaranth.lib import wiring


def members_but(inner: wiring.Component, taken: Collection[str]) -> dict[str, wiring.Member]:
    """The members that the wrapper does not drive or read itself, and so shows as its own."""
    return {name: member for name, member in inner.signature.members.items() if name not in taken}


def pass_through(
    m: Module, outer: wiring.Component, inner: wiring.Component, names: Collection[str]
) -> None:
    for name in names:
        member, outside, inside = (
            inner.signature.members[name],
            getattr(outer, name),
            getattr(inner, name),
        )
        if member.is_signature:
            wiring.connect(m, wiring.flipped(outside), inside)
        else:
            m.d.comb += inside.eq(outside) if member.flow == wiring.In else outside.eq(inside)
