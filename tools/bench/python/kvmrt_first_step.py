"""kvmrt_first_step.py DEVICE THREADS CACHE"""

import importlib
import os
import sys

import mpm_start as start

os.environ["KVM_DEVICE"] = sys.argv[1]
sys.path.append("../../examples")
mpm = importlib.import_module("mpm")  # which imports kvmrt
x, v = mpm.k.array(start.x), mpm.k.array(start.v)
mpm.simulate(x, v, 1)
start.report(v.numpy())
