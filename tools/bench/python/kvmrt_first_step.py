"""kvmrt_first_step.py DEVICE THREADS CACHE"""

import os
import runpy
import sys

import mpm_start as start

os.environ["KVM_DEVICE"] = sys.argv[1]
mpm = runpy.run_path("../../examples/mpm.py")  # which imports kvmrt
x, v = mpm["k"].array(start.x), mpm["k"].array(start.v)
mpm["simulate"](x, v, 1)
start.report(v.numpy())
