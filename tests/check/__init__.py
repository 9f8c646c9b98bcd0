"""Tests of `kvm --check`."""
