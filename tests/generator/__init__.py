"""A seeded generator of random kernels, to compare configurations bit for bit. See docs/testing.md."""
