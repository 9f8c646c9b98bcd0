"""Runs each shader in cases/ through kvm and directly on lavapipe, and compares all that it writes.

    test_cases.py DEVICE FORM...

A form is `plain` or `optimised` (by glslc), or `listing` (by kasm, then disassembled). $CASES may be a pattern.
A comment in a case may give its `blocks:`, its `tolerance:`, and its `push:` or `uniform:` values as words, where
`_` is padding. A case marked `pairs` needs what lavapipe lacks, and puts each expected value behind its result.
"""

import functools
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import needs
import numpy as np

KVM, KASM, GLSLC, REFERENCE = (os.path.abspath(os.environ[name]) for name in ("KVM", "KASM", "GLSLC", "REFERENCE"))
CASES = Path(__file__).resolve().parent / "cases"
SOURCES = sorted(CASES.glob(os.environ.get("CASES", "*") + ".comp"))
SCRATCH = tempfile.TemporaryDirectory()
DEVICE, *FORMS = sys.argv[1:]
WORDS = 8192
RANDOM = np.random.default_rng(8)
BUFFERS = {
    "ints": RANDOM.integers(-(2**31), 2**31, WORDS, dtype=np.int32),
    "floats": RANDOM.uniform(-4, 4, WORDS).astype(np.float32),
    "exact": np.zeros(WORDS, np.int32),
    "close": np.zeros(WORDS, np.float32),
    "quarters": (RANDOM.integers(-16, 16, WORDS) / 4).astype(np.float32),
    "noise": RANDOM.integers(0, 2**32, WORDS, dtype=np.uint32),
}
NAMES = list(BUFFERS)


def run(*words, cwd=None):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, timeout=200, check=False)
    if done.returncode:
        raise AssertionError(f"{' '.join(map(str, words))}: status {done.returncode}\n{done.stderr}")
    return done.stdout


def setting(text, name, default=""):
    found = re.search(rf"(?m)^// {name}: (.*)", text)
    return found[1] if found else default


def packed(values):
    words = values.replace(",", " ").replace("_", "0").split()
    return b"".join(struct.pack("<f", float(word)) if "." in word else struct.pack("<i", int(word)) for word in words)


@functools.cache
def compiled(*options):
    """A folder with every case as SPIR-V. One run of the compiler is far quicker than many."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    run(GLSLC, "-c", "--target-env=vulkan1.2", *options, *SOURCES, cwd=folder)
    return folder


def prepare(source, form):
    if form != "listing":
        return compiled(*{"plain": [], "optimised": ["-O"]}[form]) / f"{source.name}.spv"
    run(KASM, source, "-o", "first.kbc")
    Path("listing.kasm").write_text(run(KASM, "-d", "first.kbc"))
    return "listing.kasm"


def on_lavapipe(source, text):
    for name, data in BUFFERS.items():
        data.tofile(name + ".bin")
    Path("push.bin").write_bytes(packed(setting(text, "push")))
    Path("block.uniform").write_bytes(packed(setting(text, "uniform", "0")))
    files = [name + ".bin" for name in NAMES]
    shader = prepare(source, "plain")
    run(REFERENCE, shader, setting(text, "blocks", "2"), "1", "push.bin", *files, "block.uniform")
    return {name: np.fromfile(name + ".bin", data.dtype) for name, data in BUFFERS.items()}


def on_device(program, text):
    values = [word for word in f"{setting(text, 'push')} {setting(text, 'uniform')}".split() if word != "_"]
    words, results = [], dict(BUFFERS)
    for name, data in BUFFERS.items():
        data.tofile(name + ".bin")
    written = []
    for param in json.loads(run(KVM, "info", "--json", program))["entries"][0]["params"]:
        name = param["name"]
        numbered = re.fullmatch(r"binding(\d)", name)
        buffer = NAMES[int(numbered[1])] if numbered else name.lower()
        words.append(f"{name}={buffer}.bin" if buffer in BUFFERS else f"{name}={values.pop(0)}")
        if param.get("access", "in") != "in":
            words += ["-o", f"{name}={buffer}.out.bin"]
            written.append(buffer)
    run(KVM, program, "--device", DEVICE, "--blocks", setting(text, "blocks", "2"), *words)
    return results | {name: np.fromfile(name + ".out.bin", BUFFERS[name].dtype) for name in written}


class Cases(unittest.TestCase):
    def check(self, source):
        scratch = tempfile.mkdtemp(dir=SCRATCH.name)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(scratch)
        text = source.read_text()
        expected = None if "// pairs" in text else on_lavapipe(source, text)
        for form in FORMS:
            with self.subTest(form):
                results = on_device(prepare(source, form), text)
                self.assertTrue(any(results[name].tobytes() != BUFFERS[name].tobytes() for name in NAMES))
                if expected is None:
                    np.testing.assert_array_equal(results["exact"][::2], results["exact"][1::2])
                    continue
                for name in "exact", "quarters", "noise":
                    np.testing.assert_array_equal(results[name].view(np.int32), expected[name].view(np.int32), name)
                tolerance = float(setting(text, "tolerance", "1e-5"))
                np.testing.assert_allclose(results["close"], expected["close"], rtol=tolerance, atol=tolerance)


def main():
    needs.device(DEVICE)
    needs.lavapipe()
    for source in SOURCES:
        setattr(Cases, "test_" + source.stem, lambda self, source=source: self.check(source))
    with SCRATCH:
        unittest.main(argv=sys.argv[:1])


main()
