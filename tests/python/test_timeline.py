"""Timing from Python, and the progress line."""

import json
import os
import pty
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import kvmrt as k
import numpy as np
from test_calls import floats, module

HAS_OWN_MEMORY = not module.saxpy.device.name.startswith("cpu")


class Spans(unittest.TestCase):
    def test_ten_calls_on_two_large_arrays_move_no_bytes(self):
        host = np.ones(16 << 20, np.float32)
        x, y = k.array(host), k.zeros(len(host))
        with k.Timeline() as calls:
            for _ in range(10):
                module.saxpy(1, x, y, threads=4)
        self.assertEqual([span.amount for span in calls.spans if span.kind == "launch"], [4] * 10)
        self.assertEqual([span for span in calls.spans if span.kind == "copy"], [])
        with k.Timeline() as parts:
            y[5:15] = np.arange(10)
            self.assertEqual((y[3:7].tolist(), y[9:9].tolist(), x[-1].item()), ([10, 0, 0, 1], [], 1))
        self.assertEqual(parts.moved_bytes, 4 * (10 + 4 + 1) * HAS_OWN_MEMORY)
        with k.Timeline() as borrowed:
            module.saxpy(1, x, host[:100], threads=4)
        self.assertEqual(borrowed.moved_bytes, 2 * 400 * HAS_OWN_MEMORY)

    def test_a_copy_between_devices_leaves_the_larger_array_where_it_is(self):
        history, frame = k.zeros((100, 4), device="cpu"), k.array([1.0, 2, 3, 4])
        with k.Timeline() as timeline:
            history[7] = frame
            frame[...] = history[8]
            module.saxpy(1, floats(5), frame, threads=1)
        self.assertEqual((history[7].tolist(), frame.tolist()), ([1, 2, 3, 4], [5, 0, 0, 0]))
        self.assertEqual(timeline.moved_bytes, (16 + 16 + 4) * HAS_OWN_MEMORY)

    def test_timelines_nest_and_hold_only_their_own_blocks(self):
        x, y = k.zeros(9), k.zeros(9)
        module.saxpy(1, x, y, threads=1)
        with k.Timeline() as outer:
            module.saxpy(1, x, y, threads=2)
            with k.Timeline() as inner, k.Timeline(k.VM()) as other:
                module.saxpy(1, x, y, threads=3)
            module.saxpy(1, x, y, threads=4)
        module.saxpy(1, x, y, threads=5)
        k.sync()
        launches = [[span.amount for span in each.spans if span.kind == "launch"] for each in (outer, inner, other)]
        self.assertEqual(launches, [[2, 3, 4], [3], []])
        self.assertRegex(str(outer), rf"\nlaunch +saxpy +{module.saxpy.device.name} +3 +\d+\.\d+\n")
        self.assertLessEqual(sum(span.seconds for span in inner.spans if span.kind == "launch"), inner.seconds)

    def test_a_trace_and_the_error_of_a_queued_call(self):
        with self.assertRaises(k.Trap), k.Timeline() as timeline:
            module.doubled(k.zeros(2))
            module.saxpy(1, k.zeros(1), k.zeros(2), threads=2)
        with tempfile.TemporaryDirectory() as folder:
            timeline.save(Path(folder, "trace.json"))
            events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
        work = [(each["name"], each["args"].get("threads")) for each in events if each.get("cat") in ("host", "launch")]
        self.assertCountEqual(work, [("doubled", None), ("saxpy", 2), ("saxpy", 2)])


class Progress(unittest.TestCase):
    SCRIPT = """\
import kvmrt, signal, threading
vm = kvmrt.VM(device="cpu:interp", cpu_threads=1)
signal.signal(signal.SIGTERM, lambda *_: vm.cancel())
vm.assemble("kernel spin(y: out u32[])\\nloop\\nend\\nend").spin(vm.zeros(1, "u4"), threads=1)
try:
    vm.sync()
except kvmrt.Cancelled:
    pass
"""

    def test_a_long_wait_shows_a_line_on_a_terminal_and_erases_it(self):
        ours, theirs = pty.openpty()
        with subprocess.Popen([sys.executable, "-c", self.SCRIPT], stderr=theirs, env={**os.environ, "TERM": "xterm"}) as child:
            os.close(theirs)
            shown = os.read(ours, 4096)
            child.terminate()
        with open(ours, "rb", buffering=0) as terminal:
            shown += terminal.read(4096)
        self.assertTrue(re.fullmatch(rb"(\r\x1b\[Kkernel spin: 0% of blocks, \d+\.\d s)+\r\x1b\[K", shown), shown)


if __name__ == "__main__":
    unittest.main()
