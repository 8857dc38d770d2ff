"""A quick imitation of technology mapping: which LUTs a netlist needs, and when each settles."""

from collections import Counter
from dataclasses import dataclass

from casper_hw.netlist.gates import Gates


@dataclass(frozen=True)
class Lut:
    """`kinds` are those of the gates that it has taken in."""

    inputs: set[int]
    kinds: set[str]


@dataclass(frozen=True)
class PathTimes:
    """Picoseconds through a LUT's fastest pin, and more for each slower pin; into a chain and out
    at the same bit, or at a higher bit, and more for each bit between; and for the registers.
    """

    lut_ps: float
    pin_ps: float
    sum_ps: float
    carry_ps: float
    ripple_ps: float
    register_ps: float


def cover(gates: Gates) -> dict[int, Lut]:
    """The LUT that drives each wire that needs one."""
    needed = set(gates.roots)
    luts = {}
    for wire in reversed(gates.gates):
        if wire in needed:
            luts[wire] = _lut(gates, wire, needed)
            needed |= luts[wire].inputs
    return luts


def _lut(gates: Gates, wire: int, needed: set[int]) -> Lut:
    """It takes in the gates before it, while they fit and no other LUT needs them as wires."""
    inputs, kinds = set(gates.gates[wire].inputs), {str(gates.gates[wire].kind)}
    while inner := sorted(each for each in inputs if each in gates.gates and each not in needed):
        wider = {each: inputs - {each} | set(gates.gates[each].inputs) for each in inner}
        taken = min(wider, key=lambda each: len(wider[each]))
        if len(wider[taken]) > gates.fabric.lut_inputs:
            break
        inputs = wider[taken]
        kinds.add(gates.gates[taken].kind)
    return Lut(inputs, kinds)


def census(gates: Gates, luts: dict[int, Lut]) -> Counter[str]:
    """The LUTs by the kinds that a real mapper treats differently."""
    counts = Counter(carry=gates.carry_luts)
    for lut in luts.values():
        if "part" in lut.kinds:
            counts["part"] += 1
        elif "select" in lut.kinds:
            counts["select"] += 1
        elif "table" not in lut.kinds:
            counts["sum"] += 1
        else:
            counts["layered" if any(wire in luts for wire in lut.inputs) else "table"] += 1
    return counts


def longest_path(gates: Gates, luts: dict[int, Lut], paths: PathTimes) -> int:
    """The time at which the last wire settles. A LUT's latest input takes its fastest pin."""
    times = [0.0] * gates.count
    for wire in sorted(luts.keys() | gates.chains.keys()):
        if wire in luts:
            arrivals = sorted((times[each] for each in luts[wire].inputs), reverse=True)
            times[wire] = max(
                (t + paths.lut_ps + paths.pin_ps * pin for pin, t in enumerate(arrivals)), default=0
            )
            continue
        carry = 0.0
        for place, entry in enumerate(gates.chains[wire]):
            arrival = max((times[each] for each in entry), default=0)
            times[wire + place] = max(arrival + paths.sum_ps, carry)
            carry = max(carry, arrival + paths.carry_ps) + paths.ripple_ps
    return round(max(times) + paths.register_ps)
