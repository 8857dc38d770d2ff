"""Every pin of a core's top module."""

from dataclasses import dataclass
from typing import Literal

from amaranth.lib import wiring

from casper_hw.model import Model
from casper_hw.rtl.core import make_core
from casper_hw.rtl.ports import is_clocked, reset_of


@dataclass(frozen=True)
class Pin:
    name: str
    direction: Literal["input", "output"]
    width: int


def pins_of(model: Model) -> tuple[Pin, ...]:
    core = make_core(model)
    names = ("clk", reset_of(model.core).name) if is_clocked(model.core) else ()
    members = (
        Pin("_".join(path), "input" if member.flow == wiring.In else "output", len(value))
        for path, member, value in core.signature.flatten(core)
    )
    return (*(Pin(name, "input", 1) for name in names), *members)
