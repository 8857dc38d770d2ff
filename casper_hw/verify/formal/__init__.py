"""Proofs about emitted Verilog, with Yosys."""
