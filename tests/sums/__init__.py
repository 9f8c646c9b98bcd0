"""Tests of exact float sums that need more than a conformance case."""
