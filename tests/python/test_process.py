"""Calls from Python among threads, signals, forks and the interpreter's exit."""

import _thread
import contextlib
import copy
import functools
import gc
import operator
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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

    def assert_interrupted(self, *steps, raised=KeyboardInterrupt):
        """No bytecode runs between the signal and the steps, so the handler's first chance is within them."""

        def handler(*_):
            raise raised

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler))
        with self.assertRaises(raised):
            list(map(operator.methodcaller("__call__"), (_thread.interrupt_main, *steps)))

    def test_ctrl_c_is_not_lost_while_our_objects_are_freed(self):
        def free_with_a_signal_pending(held):
            self.assert_interrupted(held.clear, gc.collect)
            self.assertEqual(held, [])

        add = kvmrt.assemble("kernel add(x: in f32[], y: inout f32[])\n    y[gid.x] += x[gid.x]\nend\n").add
        x, y = kvmrt.zeros(1), kvmrt.zeros(2, device="cpu")
        with self.subTest("a module"):
            free_with_a_signal_pending([kvmrt.assemble(SOURCE)])
        with self.subTest("a VM that was pickled"):
            free_with_a_signal_pending([pickle.loads(pickle.dumps(kvmrt.VM()))])
        with self.subTest("an array that a tape follows"), kvmrt.Tape():
            held = [np.zeros(1, np.float32)]
            add(x, held[0], threads=1)
            free_with_a_signal_pending(held)
        with self.subTest("another library's view"):
            free_with_a_signal_pending([np.from_dlpack(y)])
            add(x, y, threads=2)  # queued again, so its trap comes later
            self.assertRaises(kvmrt.Trap, kvmrt.sync)

    def test_a_handler_that_raises_in_a_finalizer_stops_the_next_call(self):
        spin = functools.partial(module.spin, self.flags, threads=1)
        for raised in KeyboardInterrupt, ValueError:
            self.assert_interrupted([np.from_dlpack(kvmrt.zeros(1, device="cpu"))].clear, spin, raised=raised)

    def test_ctrl_c_does_not_leave_a_tape_recording(self):
        x, tape = kvmrt.array([1.0]), kvmrt.Tape()
        tape.__enter__()
        self.assertIsNot(type(x[0].item()), float)
        self.assert_interrupted(functools.partial(tape.__exit__, None, None, None))
        self.assertIs(type(x[0].item()), float)
        self.assertEqual(tape.gradient([(x, 2.0)], x).tolist(), [2])

    def test_ctrl_c_is_not_lost_while_an_argument_is_read(self):
        def interrupted(_):
            raise KeyboardInterrupt

        size = type("Size", (), {"__len__": interrupted, "__getitem__": None, "__index__": lambda _: 1})()
        self.assertRaises(KeyboardInterrupt, module.hello, threads=size)
        self.flags[1] = 1
        masked = self.flags.view(type("Masked", (np.ndarray,), {"mask": property(interrupted)}))
        self.assertRaises(KeyboardInterrupt, module.spin, masked, threads=1)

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

    def test_a_forked_child_calls_its_parents_modules(self):
        script = f"""
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
square, flags = module.square, kvmrt.array([0, 1], dtype="u4")
square(1)
if os.fork() == 0:
    try:
        flags.numpy()
    except ValueError as error:
        module.spin(kvmrt.array([0, 1], dtype="u4"), threads=1)
        print("forked" in str(error), square(2), kvmrt.assemble({SOURCE!r}).square(3))
    sys.exit()
print(os.wait()[1], module.square(4))
"""
        self.assertEqual(self.python(script), "True 4 9\n0 16\n")

    def test_modules_and_functions_travel_to_workers(self):
        script = """
import multiprocessing, warnings; warnings.simplefilter("ignore", DeprecationWarning)
for method in "fork", "spawn":
    with multiprocessing.get_context(method).Pool(1) as pool:
        print(pool.map(module.square, [2, 3]), pool.apply(list, [module]) == list(module))
"""
        self.assertEqual(self.python(script), "[4, 9] True\n" * 2)

    def test_the_modules_and_arrays_of_a_vm_still_fit_in_a_worker_and_back(self):
        script = f"""
import multiprocessing, pickle, warnings; warnings.simplefilter("ignore", DeprecationWarning)
vm = kvmrt.VM(cpu_threads=1)
spin, flags = vm.assemble({SOURCE!r}).spin, vm.array([0, 1], dtype="u4")
work = "import pickle; f, a = map(pickle.loads, parts); f(a, threads=1); results.append(a)"
run = f"(exec({{work!r}}), results)[1]"
for method in "fork", "spawn":
    with multiprocessing.get_context(method).Pool(1) as pool:
        (back,) = pool.apply(eval, [run, dict(parts=[pickle.dumps(spin), pickle.dumps(flags)], results=[])])
    print(back)
    spin(back, threads=1)
"""
        self.assertEqual(self.python(script), "[1 1]\n" * 2)

    def test_a_forked_worker_prints_the_error_that_nothing_collects(self):
        script = """
import multiprocessing, warnings; warnings.simplefilter("ignore", DeprecationWarning)
sys.stderr = sys.stdout
worker = multiprocessing.get_context("fork").Process(target=lambda: module.spin(kvmrt.zeros(1, "u4"), threads=1))
worker.start()
worker.join()
"""
        self.assertEqual(self.python(script).count("flags[1] is out of bounds"), 1)

    def test_a_pickled_module_keeps_its_device_constants_and_source(self):
        text = "const N = 1\nhost f(n: u32) -> u32\nr = div N, n\nreturn r\nend\n"
        made = kvmrt.VM(cpu_threads=1).assemble(text, name="a/p.kasm", defines={"N": 12}, device="cpu:interp")
        self.assertIs(copy.deepcopy(made), made)
        again = pickle.loads(pickle.dumps(made))
        self.assertEqual((again.f(4), again.f.device, bytes(again)), (3, made.f.device, bytes(made)))
        with self.assertRaises(kvmrt.Trap) as caught:
            again.f(0)
        self.assertEqual((caught.exception.location.file, caught.exception.source_line), ("a/p.kasm", "r = div N, n"))

    def test_a_trap_quotes_no_file_that_has_changed(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "p.kasm")
            path.write_text("host f()\nassert false\nend\n")
            loaded = kvmrt.load(path)
            for line in "assert false", "":
                with self.assertRaises(kvmrt.Trap) as caught:
                    loaded.f()
                self.assertEqual(caught.exception.source_line, line)
                os.utime(path, (2**33, 2**33))

    def test_dropped_lines_draw_a_warning(self):
        flood = kvmrt.assemble('kernel f()\nprint "{:1023}", gid.x\nend\n').f
        with contextlib.redirect_stdout(None), self.assertWarnsRegex(RuntimeWarning, "3 lines were dropped"):
            flood(threads=16387)

    def test_ctrl_c_ends_a_wait_behind_queued_work(self):
        script = """
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
def fill_the_queue():
    while True:
        flags.fill(0)
for wait in kvmrt.sync, lambda: flags.numpy(), fill_the_queue:
    flags = kvmrt.zeros(2, "u4")
    module.spin(flags, threads=1)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        wait()
    except KeyboardInterrupt:
        print("stopped")
        kvmrt.default_vm().cancel()
"""
        self.assertEqual(self.python(script), "stopped\n" * 3)

    def test_an_error_that_nothing_collects_is_printed(self):
        for ending in "", "del vm, spin; time.sleep(0.1); kvmrt.VM()":
            lines = f"vm = kvmrt.VM(); spin = vm.load(bytes(module)).spin\nspin(vm.zeros(1, 'u4'), threads=1)\n{ending}"
            done = subprocess.run([sys.executable, "-B", "-c", PRELUDE + lines], capture_output=True, check=True)
            self.assertEqual(done.stderr.count(b"flags[1] is out of bounds"), 1)
            self.assertIn(b"launched at <string>:4", done.stderr)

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

    def test_a_daemon_threads_end_cancels_no_queued_work(self):
        script = """
slow = "kernel slow(y: inout f64[])\\n for i in 0, 5000000\\n y[0] = sin(y[0])\\n end\\n print \\"done\\"\\nend"
y = kvmrt.array([1.0], dtype="f8")
kvmrt.assemble(slow).slow(y, threads=1)
threading.Thread(target=y.numpy, daemon=True).start()
time.sleep(0.01)
"""
        self.assertEqual(self.python(script), "done\n")

    def test_a_call_from_an_exit_handler(self):
        earlier = "import atexit; atexit.register(lambda: module.hello(threads=1))\n"
        done = subprocess.run([sys.executable, "-B", "-c", earlier + PRELUDE], capture_output=True, check=True)
        self.assertEqual(done.stdout, b"hello\n")


if __name__ == "__main__":
    unittest.main()
