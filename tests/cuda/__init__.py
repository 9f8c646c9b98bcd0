"""Tests of the CUDA executor that need no GPU."""
