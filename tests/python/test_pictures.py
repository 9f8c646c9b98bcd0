"""The examples in Python draw the manual's pictures, to the pixel."""

import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


class Pictures(unittest.TestCase):
    def test_each_is_what_the_index_says_makes_it(self):
        commands = re.findall(r"^python3 (.*) (\.\./docs/pictures/\S+)$", (EXAMPLES / "README.md").read_text(), re.MULTILINE)
        self.assertTrue(commands)
        for command, kept in commands:
            with self.subTest(kept), tempfile.TemporaryDirectory() as folder:
                made = Path(folder) / "made.png"
                subprocess.run([sys.executable, "-B", *shlex.split(command), made], cwd=EXAMPLES, check=True)
                np.testing.assert_array_equal(Image.open(made), Image.open(EXAMPLES / kept))


if __name__ == "__main__":
    unittest.main()
