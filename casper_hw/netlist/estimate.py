"""A core's size and delay, estimated from its netlist with no synthesis."""

from casper_hw.model import Model
from casper_hw.netlist.build import build_netlist
from casper_hw.netlist.mapping import map_to_luts
from casper_hw.record import Record


class Estimate(Record, frozen=True):
    """`delay_ps` is the longest path through logic, between registers or ports."""

    luts: int
    flip_flops: int
    delay_ps: int


def estimate(model: Model) -> Estimate:
    """For the pipeline on `model.core.device`, without any bus or parameter registers."""
    netlist = build_netlist(model)
    luts, delay_ps = map_to_luts(netlist)
    return Estimate(luts, netlist.flip_flops, delay_ps)
