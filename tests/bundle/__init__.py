"""Tests of what `./dev bundle` packs."""
