"""Kernels in the cells of a real Jupyter kernel."""

import os
import re
import sys
import tempfile
import unittest

try:
    from jupyter_client.manager import KernelManager
except ImportError:
    print("this Python has no ipykernel")
    sys.exit(77)

DEFINE = """%env UNUSED=1
import kvmrt as k, numpy as np
GAIN = 2

@k.kernel
def scale(x: k.Array[k.f32]):
    x[k.index()] *= GAIN
    print("now", x[k.index()])
"""


class Notebook(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        os.environ.update(IPYTHONDIR=folder.name, JUPYTER_DATA_DIR=folder.name, JUPYTER_RUNTIME_DIR=folder.name)
        manager = KernelManager(transport="ipc", ip=f"{folder.name}/socket")
        manager.start_kernel()
        self.addCleanup(manager.shutdown_kernel, now=True)
        self.client = manager.blocking_client()
        self.client.start_channels()
        self.addCleanup(self.client.stop_channels)
        self.client.wait_for_ready(timeout=200)

    def cell(self, code):
        """What it prints, and the text of its error."""
        messages = []
        reply = self.client.execute_interactive(code, output_hook=messages.append, stop_on_error=False, timeout=200)
        streams = [each["content"] for each in messages if each["msg_type"] == "stream"]
        return "".join(each["text"] for each in streams if each["name"] == "stdout") + reply["content"].get(
            "evalue", ""
        )

    def test_a_session(self):
        self.cell(DEFINE)
        self.assertEqual(self.cell("x = np.ones(1, np.float32)\nscale(x, over=1)"), "now 2.0\n")
        self.assertEqual(self.cell("GAIN = 5\nscale(x, over=1)"), "now 10.0\n")
        self.cell(DEFINE.replace("*=", "-="))
        self.assertEqual(self.cell("scale(x, over=1)"), "now 8.0\n")
        trap = re.escape(":7:5: error: x[0] is out of bounds") + ".*\n" + re.escape("        x[k.index()] -= GAIN\n")
        self.assertRegex(self.cell("scale(x[:0], over=1)"), trap)
        self.cell(DEFINE.replace("*= GAIN", "= [GAIN for _ in x]"))
        self.assertRegex(self.cell("scale(x, over=1)"), ":7:35: error: 'x' is not a range, a tuple or a list")
        self.assertIn("shfl_xor", " ".join(self.client.complete("k.warp.sh", reply=True)["content"]["matches"]))


if __name__ == "__main__":
    unittest.main()
