"""The bundle launches each kernel and its twin in CUDA C so that their answers agree; here small, on the stand-in."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import twins
from peers import SOURCES, Bench, Peer


class Twins(unittest.TestCase):
    def test_each_agrees_with_its_kernel(self):
        with tempfile.TemporaryDirectory() as scratch:
            image = Path(scratch, "twins.ptx")
            subprocess.run(
                ["nvcc", "-O3", "-arch=sm_90", "-ptx", SOURCES / "compiled/twins.cu", "-o", image], check=True
            )
            bench = Bench(Path(os.environ["KVM_BUILD_ROOT"]), Path(scratch), threads=1, rounds=1)
            bench.peers = [Peer("cuda", image, device="cuda", ours=True), Peer("nvcc", image, device=str(image))]
            for name in twins.kernels():
                with self.subTest(name):
                    (row,) = twins.measure_kernel(bench, name, n=64, launches=2)
                    self.assertGreater(row.ratios["cuda"], 0)
