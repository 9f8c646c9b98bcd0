"""Ends a test program as skipped, where what it runs on is absent."""

import os
import subprocess
import sys
from pathlib import Path

SKIP, NO_DEVICE = 77, 3
SAXPY = Path(__file__).resolve().parents[2] / "examples/shaders/saxpy.comp"


def skip_on(status, *words):
    if subprocess.run(words, capture_output=True, check=False).returncode == status:
        sys.exit(SKIP)


def device(name):
    skip_on(NO_DEVICE, os.path.abspath(os.environ["KVM"]), SAXPY, "--device", name, "--blocks", "0", "a=0", "x=0", "y=0")


def lavapipe():
    skip_on(SKIP, os.path.abspath(os.environ["REFERENCE"]), "", "", "", "")
