"""The Amaranth component for a model, of whichever kind its options ask for."""

from amaranth.lib import wiring

from casper_hw.model import Model
from casper_hw.netlist.build import build_netlist
from casper_hw.record import Record
from casper_hw.rtl.pipeline import Pipeline


class Timing(Record, frozen=True):
    """The enabled cycles from a row to its result, and from one row to the next."""

    latency_cycles: int
    initiation_interval: int


def make_core(model: Model) -> wiring.Component:
    """A core in the `sync` domain. Its reset is whatever kind that domain has."""
    return Pipeline(model)


def timing(model: Model) -> Timing:
    return Timing(build_netlist(model).latency, 1)
