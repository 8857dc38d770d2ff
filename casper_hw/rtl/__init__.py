"""Amaranth components, and the Verilog that is made from them."""
