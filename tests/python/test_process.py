"""Calls from Python among threads, signals, forks and the interpreter's exit."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import kvmrt
import numpy as np

SOURCE = """\
kernel spin(flags: inout u32[])
    atomic.store flags[0], 1
    loop
        go = atomic.load flags[1]
        break if ne go, 0
    end
end
host chatter()
    loop
        print "on and on"
    end
end
kernel hello()
    print "hello"
end
host square(n: u32) -> u32
    r = mul n, n
    return r
end
"""
PATIENCE = 100
PRELUDE = f"import kvmrt, os, sys, threading, time, array\nmodule = kvmrt.assemble({SOURCE!r})\n"
module = kvmrt.assemble(SOURCE)


def await_start(flags):
    """Seeing the flag while the kernel runs also shows that the array is not copied, and the GIL not held."""
    for _ in range(PATIENCE * 1000):
        if flags[0]:
            return
        threading.Event().wait(0.001)
    raise TimeoutError


class Stream:
    def __init__(self, write):
        self.write = write


class Process(unittest.TestCase):
    def setUp(self):
        self.flags = np.zeros(2, np.uint32)
        self.pool = ThreadPoolExecutor(4)
        self.addCleanup(self.pool.shutdown)
        self.addCleanup(self.flags.fill, 1)

    def interrupt(self, handler):
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler))
        self.pool.submit(lambda: (await_start(self.flags), os.kill(os.getpid(), signal.SIGINT)))

    def python(self, script):
        done = subprocess.run(
            [sys.executable, "-B", "-c", PRELUDE + script],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def test_ctrl_c_stops_its_own_call_alone(self):
        spin = kvmrt.VM(cpu_threads=2).assemble(SOURCE).spin
        other_flags = np.zeros(2, np.uint32)
        self.addCleanup(other_flags.fill, 1)
        other = self.pool.submit(spin, other_flags, threads=1)
        await_start(other_flags)
        self.interrupt(signal.default_int_handler)
        self.assertRaises(KeyboardInterrupt, spin, self.flags, threads=1)
        other_flags[1] = self.flags[1] = 1
        self.assertIsNone(other.result(PATIENCE))
        spin(self.flags, threads=1)

    def test_a_handler_that_does_not_raise_lets_the_call_go_on(self):
        self.interrupt(lambda *_: self.flags.fill(module.square(3)))
        module.spin(self.flags, threads=1)
        self.assertEqual(self.flags[1], 9)

    def test_cancel_from_another_thread(self):
        call = self.pool.submit(module.spin, self.flags, threads=1)
        await_start(self.flags)
        kvmrt.default_vm().cancel()
        self.assertIsInstance(call.exception(PATIENCE), kvmrt.Cancelled)
        self.assertEqual(module.square(4), 16)

    def test_many_threads_call_and_print(self):
        def work(n):
            module.hello(threads=2)
            return module.square(n)

        written = []
        with contextlib.redirect_stdout(Stream(written.append)):
            self.assertEqual(list(self.pool.map(work, range(400))), [n * n for n in range(400)])
        self.assertEqual("".join(written), "hello\n" * 800)

    def test_a_write_that_fails_ends_the_call(self):
        def fail(_):
            raise BrokenPipeError

        with contextlib.redirect_stdout(Stream(fail)):
            self.assertRaises(BrokenPipeError, module.hello, threads=1)
            self.assertRaises(BrokenPipeError, module.chatter)
        self.assertEqual(module.square(5), 25)

    def test_a_stream_cannot_call_back(self):
        with contextlib.redirect_stdout(Stream(lambda _: module.square(1))):
            self.assertRaisesRegex(RuntimeError, "while it is writing", module.hello, threads=1)

    def test_a_forked_child_loads_its_own_modules(self):
        script = f"""
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
module.square(1)
if os.fork() == 0:
    try:
        module.square(2)
    except kvmrt.Error as error:
        print("forked" in str(error), kvmrt.assemble({SOURCE!r}).square(3))
    sys.exit()
print(os.wait()[1], module.square(4))
"""
        self.assertEqual(self.python(script), "True 9\n0 16\n")

    def test_exit_with_daemon_threads_at_work(self):
        script = """
flags, started = array.array("I", [0, 0]), threading.Event()
class Sink:
    write = flush = lambda *_: started.set()
sys.stdout = Sink()
threading.Thread(target=module.chatter, daemon=True).start()
threading.Thread(target=lambda: module.spin(flags, threads=1), daemon=True).start()
while not (flags[0] and started.is_set()):
    time.sleep(0.001)
os.write(1, b"both run")
"""
        self.assertEqual(self.python(script), "both run")

    def test_a_call_from_an_exit_handler(self):
        earlier = "import atexit; atexit.register(lambda: module.hello(threads=1))\n"
        done = subprocess.run([sys.executable, "-B", "-c", earlier + PRELUDE], capture_output=True, check=True)
        self.assertEqual(done.stdout, b"hello\n")


if __name__ == "__main__":
    unittest.main()
