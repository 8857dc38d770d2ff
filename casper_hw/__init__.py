"""From a table of data to a small, verified cascade-tower network in Verilog."""
