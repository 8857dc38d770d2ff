"""A core's size and delay, estimated from its netlist with no synthesis."""

from dataclasses import dataclass

from casper_hw.model import Model
from casper_hw.netlist.build import build_netlist
from casper_hw.netlist.gates import Gates
from casper_hw.netlist.mapping import PathTimes, census, cover, longest_path
from casper_hw.options import Device
from casper_hw.record import Record


class Estimate(Record, frozen=True):
    """`delay_ps` is the longest path between registers or ports.

    For xcup it passes through cells only. Elsewhere it is the clock period after routing.
    """

    luts: int
    flip_flops: int
    delay_ps: int


@dataclass(frozen=True)
class _Fit:
    """What Yosys spends for each kind of LUT in the census, and the times along a path."""

    luts: dict[str, float]
    times: PathTimes


_ONES = dict.fromkeys(["carry", "sum", "table", "layered", "part", "select"], 1.0)
_XCUP = _ECP5 = _ICE40_HX = _ICE40_UP = _Fit(_ONES, PathTimes(127, 100, 225, 450, 30, 0))
_FITS: dict[Device, _Fit] = {
    "xcup": _XCUP,
    "ecp5-25k": _ECP5,
    "ecp5-85k": _ECP5,
    "ice40-hx8k": _ICE40_HX,
    "ice40-up5k": _ICE40_UP,
    "asic": _ICE40_HX,
}


def estimate(model: Model) -> Estimate:
    """For the pipeline on `model.core.device`, without any bus or multipliers."""
    netlist, fit = build_netlist(model), _FITS[model.core.device]
    gates = Gates(netlist)
    luts = cover(gates)
    area = sum(fit.luts[kind] * count for kind, count in census(gates, luts).items())
    return Estimate(round(area), netlist.flip_flops, longest_path(gates, luts, fit.times))
