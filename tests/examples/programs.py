"""Runs programs on $KVM_TEST_DEVICE with NumPy arrays in and out."""

import os

import numpy as np
from harness import ROOT, Case

DEVICE = os.environ.get("KVM_TEST_DEVICE", "cpu:interp")
# Lavapipe and the stand-in for CUDA are far slower than a GPU, and get smaller problems.
ON_CPU = DEVICE.startswith("cpu")
FULL_SIZE = ON_CPU and os.environ.get("KVM_SANITIZERS", "none") == "none"
EXAMPLES = ROOT / "examples"


class ProgramCase(Case):
    def setUp(self):
        super().setUp()
        self.environment["KVM_DEVICE"] = DEVICE
        self.random = np.random.default_rng(1)

    def run_program(self, program, *words, saves=(), **arguments):
        """The result's `arrays` holds what `saves` names."""
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                np.save(f"in_{name}.npy", value)
                value = f"in_{name}.npy"
            words += (f"{name}={value}",)
        result = self.kvm(program, *words, *(f"--output={name}=out_{name}.npy" for name in saves))
        result.arrays = [np.load(f"out_{name}.npy") for name in saves]
        return result

    def compute(self, program, *words, saves, **arguments):
        result = self.run_program(program, *words, saves=saves.split(), **arguments)
        self.assertEqual(result.out, "")
        return result.arrays if len(result.arrays) > 1 else result.arrays[0]

    def assert_same_bits(self, actual, expected):
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        bits = f"u{actual.itemsize}"
        np.testing.assert_array_equal(actual.view(bits), expected.view(bits))
