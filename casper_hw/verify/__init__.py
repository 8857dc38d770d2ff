"""Checks of emitted Verilog: the cocotb bench, exhaustion, proofs and gate-level simulation."""
