"""Runs the machine code that NVIDIA's ptxas makes, without a GPU."""
