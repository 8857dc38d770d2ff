"""A model for other tools: C, ONNX, FuseSoC, and the drivers of its buses."""
