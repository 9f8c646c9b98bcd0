"""Runs $KVM and $KASM in a scratch folder, as a user would."""

import os
import resource
import signal
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path

KVM = os.path.abspath(os.environ["KVM"])
KASM = os.path.abspath(os.environ["KASM"])
ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 200

SAXPY = """\
kernel saxpy(a: f32, x: in f32[], y: inout f32[])
    xi = load x[gid.x]
    yi = load y[gid.x]
    r = fma a, xi, yi
    store y[gid.x], r
end
"""

HELLO = 'host main()\n    print "hello"\nend\n'


def files_up_to(size):
    """Makes a child meet a full disk after `size` bytes of any file."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def default_signals():
    """A test that runs in the background inherits an ignored SIGINT."""
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(scratch.name)
        self.environment = {**os.environ, "KVM_DEVICE": "cpu"}

    def write(self, name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return name

    def add_flawed_device(self, flaw=""):
        """See flawed.c."""
        folder = os.path.dirname(os.environ["KVM_FLAWED_EXECUTOR"])
        self.environment.update(KVM_EXECUTOR_PATH=folder, FLAW=flaw)

    def echo(self, type_name):
        """A program that gives its argument x back under the same name."""
        if "[" in type_name:
            return self.write("echo.kasm", f"host main(x: inout {type_name})\nend\n")
        return self.write("echo.kasm", f"host main(x: {type_name}) -> (x: {type_name})\nreturn x\nend\n")

    def start(self, *words, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                   "preexec_fn": default_signals, **options}  # fmt: skip
        child = subprocess.Popen(words, env=self.environment, **options)
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(child.kill)
        return child

    def finish(self, child, status=0, says=None, feed=None):
        """With no `says`, standard error must be empty."""
        raw, errors = child.communicate(feed, timeout=PATIENCE)
        child.raw = raw or b""
        child.out = child.raw.decode(errors="replace")
        child.err = errors.decode(errors="replace")
        self.assertEqual(child.returncode, status, child.err)
        if says is None:
            self.assertEqual(child.err, "")
        for text in [says] if isinstance(says, str) else says or []:
            self.assertIn(text, child.err)
        return child

    def call(self, *words, status=0, says=None, feed=None, **options):
        if feed is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*words, **options), status, says, feed)

    def kvm(self, *words, **options):
        return self.call(KVM, *words, **options)

    def kasm(self, *words, **options):
        return self.call(KASM, *words, **options)

    def refused(self, *words, says, status=2, program=KVM, **options):
        """An error, with nothing on standard output and no new file."""
        before = set(os.listdir())
        result = self.call(program, *words, status=status, says=says, **options)
        self.assertIn("error: ", result.err)
        self.assertEqual(result.out, "")
        self.assertEqual(set(os.listdir()), before)
        return result

    def closed_pipe(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        return writer

    def full_device(self):
        descriptor = os.open("/dev/full", os.O_WRONLY)
        self.addCleanup(os.close, descriptor)
        return descriptor
