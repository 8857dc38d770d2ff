"""Area and clock rate, measured with Yosys and nextpnr."""
