"""The cocotb bench. A copy runs in every bundle, so it needs cocotb and never casper_hw."""
