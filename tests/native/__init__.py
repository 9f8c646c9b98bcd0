"""The native tier of the CPU."""
