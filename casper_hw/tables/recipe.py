"""How a table network is trained. Each lever can be turned off, so that its worth is measurable."""

from dataclasses import dataclass, replace

from casper_hw.netlist.fabric import FABRICS
from casper_hw.options import Device
from casper_hw.tables.draft import MOST_TAPS


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`address_bits` are the most that a table reads at one LUT for each bit of its entries.

    `spread` is how far added rows stray from real ones, in distances to a near neighbour.
    """

    address_bits: int = 5
    first_address_bits: int = 6
    coder_luts: float = 1
    most_taps: int = MOST_TAPS
    fan_in: int = 8
    spread: float = 1
    coders: bool = True
    rewires: bool = True
    polishes: bool = True
    refines: bool = True
    last_fit: bool = True

    def on(self, device: Device) -> "Recipe":
        fabric = FABRICS[device]
        if fabric.merges:
            return self
        # A coder's six inputs take several small LUTs, but a table's bit needs an adder's too.
        inputs = fabric.lut_inputs
        return replace(self, address_bits=inputs, first_address_bits=inputs, coder_luts=1.5)
