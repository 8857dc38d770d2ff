"""How each device is synthesised and placed, and how its cells are counted."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from casper_hw.options import Device

Weights = dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Each count maps a pattern of cell types to what one such cell counts for.

    `placer` is the place-and-route tool with its arguments, and `logic_cell` its name for a LUT.
    `times_dsps` is false where that tool takes each multiplier for a register with no delay.
    """

    script: str
    luts: Weights = field(default_factory=dict)
    flip_flops: Weights
    carries: Weights = field(default_factory=dict)
    dsps: Weights = field(default_factory=dict)
    block_rams: Weights = field(default_factory=dict)
    placer: tuple[str, ...] = ()
    logic_cell: str = ""
    times_dsps: bool = True

    def script_in(self, folder: Path, top: str) -> str:
        """The script for a Yosys that runs in `folder`, where this puts the file that it reads."""
        (folder / "carry_chains.v").write_text(CARRY_CHAINS)
        return self.script.format(top=top)


GATES = {r"\$_(NAND|NOR|NOT)_": 1}
TRANSISTORS = {r"\$_(NAND|NOR)_": 4, r"\$_NOT_": 2}

# Left to itself, Yosys swaps an adder's operands, and a table on the left needs a second LUT.
CARRY_CHAINS = r"""
(* techmap_celltype = "$add $sub" *)
module as_written #(
  parameter _TECHMAP_CELLTYPE_ = "", A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1,
  parameter A_SIGNED = 0, B_SIGNED = 0
) (input [A_WIDTH-1:0] A, input [B_WIDTH-1:0] B, output [Y_WIDTH-1:0] Y);
  wire minus = _TECHMAP_CELLTYPE_ != "$add";
  wire [Y_WIDTH-1:0] differs, carries;
  \$alu #(
    .A_WIDTH(A_WIDTH), .B_WIDTH(B_WIDTH), .Y_WIDTH(Y_WIDTH),
    .A_SIGNED(A_SIGNED), .B_SIGNED(B_SIGNED)
  ) _TECHMAP_REPLACE_ (.A(A), .B(B), .Y(Y), .BI(minus), .CI(minus), .X(differs), .CO(carries));
endmodule
"""

# Yosys would make a ROM of each table and pull a register through it, undoing their placement.
_NO_ROMS = "bmuxmap t:$*dff* %m"
_PREPARE = f"hierarchy; proc; flatten; opt_clean; wreduce; peepopt; {_NO_ROMS}"

_XILINX = (
    "synth_xilinx -top {top} -family xcup -flatten -abc9 -noiopad -noclkbuf "
    "-nowidelut -nosrl -nolutram"
)
_XCUP = Recipe(
    script=(
        f"{_XILINX} -run :map_dsp; {_NO_ROMS}; techmap -map carry_chains.v; {_XILINX} -run map_dsp:"
    ),
    luts={r"LUT\d|INV": 1},
    flip_flops={r"FD\w+": 1},
    carries={r"CARRY\d": 1},
    dsps={r"DSP48\w+": 1},
    block_rams={r"RAMB\w+": 1},
)
_ICE40 = Recipe(
    script=_PREPARE + "; synth_ice40 -top {top}",
    luts={"SB_LUT4": 1},
    flip_flops={r"SB_DFF\w*": 1},
    carries={"SB_CARRY": 1},
    dsps={"SB_MAC16": 1},
    block_rams={r"SB_RAM40_4K\w*": 1},
    placer=("nextpnr-ice40", "--hx8k", "--package", "ct256"),
    logic_cell="ICESTORM_LC",
)
_ECP5 = Recipe(
    script=_PREPARE + "; synth_ecp5 -top {top}",
    luts={"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
    flip_flops={"TRELLIS_FF": 1},
    carries={"CCU2C": 1},
    dsps={"MULT18X18D": 1},
    block_rams={"P?DPW?16KD": 1},
    placer=("nextpnr-ecp5", "--25k", "--package", "CABGA381"),
    logic_cell="TRELLIS_COMB",
)

RECIPES: dict[Device, Recipe] = {
    "xcup": _XCUP,
    "ice40-hx8k": _ICE40,
    "ice40-up5k": replace(
        _ICE40,
        script=_PREPARE + "; synth_ice40 -top {top} -dsp",
        placer=("nextpnr-ice40", "--up5k", "--package", "sg48"),
        times_dsps=False,
    ),
    "ecp5-25k": _ECP5,
    "ecp5-85k": replace(_ECP5, placer=("nextpnr-ecp5", "--85k", "--package", "CABGA381")),
    "asic": Recipe(
        script=_PREPARE + "; synth -top {top} -noabc; dffunmap; abc -g cmos2; opt_clean",
        flip_flops={r"\$_DFF\w+": 1},
    ),
}
