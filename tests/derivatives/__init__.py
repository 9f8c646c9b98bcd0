"""Tests of the reverse-mode transformation."""
