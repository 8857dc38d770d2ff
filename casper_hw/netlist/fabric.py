"""What each device's logic is made of, and how long it takes."""

from dataclasses import dataclass, replace

from casper_hw.netlist.graph import Add, Greater, Lookup, Multiply, Node, Select
from casper_hw.options import Device


@dataclass(frozen=True, kw_only=True)
class Fabric:
    """Times are in picoseconds. They include routing on the devices that can be placed.

    `merges` says that the LUT in front of a carry bit can also hold a table, and that a carry
    bit with only one operand needs no LUT. `subtracts` says that a chain needs no inverters
    to subtract. Yosys builds adders narrower than `shortest_chain` from plain LUTs. `register_ps`
    is what a stage loses to its registers.
    """

    lut_inputs: int
    merges: bool
    subtracts: bool
    shortest_chain: int
    carry_cell_bits: int
    lut_ps: int
    wider_ps: int
    adder_ps: int
    ripple_ps: int
    register_ps: int
    multiplier_ps: int

    @property
    def addend_inputs(self) -> int:
        """The most inputs of a table that costs one LUT a bit as a term of a sum."""
        return self.lut_inputs - self.merges

    def lookup_delay(self, inputs: int) -> int:
        return self.lut_ps + self.wider_ps * max(inputs - self.lut_inputs, 0)

    def adder_delay(self, width: int) -> int:
        return self.adder_ps + self.ripple_ps * width

    def delay(self, node: Node) -> int:
        """The time from a node's last operand to its last bit."""
        match node.operation:
            case Add():
                return self.adder_delay(node.width)
            case Greater():
                return self.adder_delay(len(node.operands[0]) + 1)
            case Lookup():
                return self.lookup_delay(len(node.operands[0]))
            case Select():
                return self.lut_ps
            case Multiply():
                return self.multiplier_ps
        return 0


_ULTRASCALE = Fabric(
    lut_inputs=6,
    merges=True,
    subtracts=True,
    shortest_chain=3,
    carry_cell_bits=1,
    lut_ps=450,
    wider_ps=300,
    adder_ps=380,
    ripple_ps=20,
    register_ps=300,
    multiplier_ps=4000,
)
_ECP5 = Fabric(
    lut_inputs=4,
    merges=False,
    subtracts=True,
    shortest_chain=5,
    carry_cell_bits=2,
    lut_ps=1400,
    wider_ps=750,
    adder_ps=1800,
    ripple_ps=40,
    register_ps=1500,
    multiplier_ps=5000,
)
_ICE40_HX = Fabric(
    lut_inputs=4,
    merges=False,
    subtracts=False,
    shortest_chain=3,
    carry_cell_bits=1,
    lut_ps=1200,
    wider_ps=900,
    adder_ps=1500,
    ripple_ps=150,
    register_ps=1300,
    multiplier_ps=16000,
)
_ICE40_UP = replace(
    _ICE40_HX,
    lut_ps=3700,
    wider_ps=3200,
    adder_ps=4600,
    ripple_ps=350,
    register_ps=4000,
    multiplier_ps=14000,
)

# No cell library is known for an ASIC, so its cores are shaped like the plainest FPGA's.
FABRICS: dict[Device, Fabric] = {
    "xcup": _ULTRASCALE,
    "ecp5-25k": _ECP5,
    "ecp5-85k": _ECP5,
    "ice40-hx8k": _ICE40_HX,
    "ice40-up5k": _ICE40_UP,
    "asic": _ICE40_HX,
}
