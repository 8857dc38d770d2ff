"""cocotb benches for what is in hdl/."""
