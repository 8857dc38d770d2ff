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
    cones = _small_cones(gates)
    needed = set(gates.roots)
    luts = {}
    for wire in reversed(gates.gates):
        if wire in needed:
            luts[wire] = cones.get(wire) or _lut(gates, wire, needed)
            needed |= luts[wire].inputs
    return luts


def _small_cones(gates: Gates) -> dict[int, Lut]:
    """The gates that are one LUT with all the logic before them, back to chains and registers."""
    cones: dict[int, Lut] = {}
    for wire, gate in gates.gates.items():
        cone = Lut({each for each in gate.inputs if each not in cones}, {gate.kind})
        for each in cones.keys() & gate.inputs:
            cone = Lut(cone.inputs | cones[each].inputs, cone.kinds | cones[each].kinds)
        if len(cone.inputs) <= gates.fabric.lut_inputs and not gates.gates.keys() & cone.inputs:
            cones[wire] = cone
    return cones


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
    """The LUTs, by the kinds that a real mapper treats differently.

    The mapper blends a table with the LUTs that feed it, at a cost for each but the first. A wide
    table's LUTs go by how many of its other parts they choose between.
    """
    counts = Counter(carry=gates.carry_luts)
    parts = {wire for wire in luts if gates.gates[wire].kind == "part"} - gates.roots
    for lut in luts.values():
        if "part" in lut.kinds:
            counts[("leaf", "link", "fork")[min(len(lut.inputs & parts), 2)]] += 1
        elif "select" in lut.kinds:
            counts["select"] += 1
        elif "table" in lut.kinds:
            counts["table"] += 1
            counts["blend"] += max(len(luts.keys() & lut.inputs) - 1, 0)
        else:
            counts["sum"] += 1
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
