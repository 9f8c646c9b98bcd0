"""Programs that never end, stopped by a time-out, a signal or a lost output."""

import json
import os
import signal
import time
import unittest
from pathlib import Path

from harness import HELLO, KVM, PATIENCE, Case

ENDLESS = """\
kernel spin(x: inout u32[])
    loop
        v = atomic.load x[0]
        break if eq v, 1
    end
end

host in_kernel(x: inout u32[])
    print "started"
    launch spin(x) threads 100000
end

host in_host(x: inout u32[])
    print "started"
    loop
        v = load x[0]
        break if eq v, 1
    end
end

host chatter()
    loop
        print "more"
    end
end
"""


class Stopping(Case):
    def setUp(self):
        super().setUp()
        self.write("p.kasm", ENDLESS)

    def running(self, *words, **options):
        child = self.start(KVM, "p.kasm", "x=0", *words, **options)
        self.assertEqual(child.stdout.readline(), b"started\n")
        return child

    def test_time_out(self):
        for line in "--entry in_kernel", "--entry in_host", "--threads 1", "--threads 9999 --cpu-threads 1":
            for seconds in "0.1", "1e-06":
                with self.subTest(line, seconds=seconds):
                    words = ["p.kasm", *line.split(), "x=0", "-ox=x.npy", "--timeout", seconds]
                    self.kvm(*words, status=1, says=f"error: timed out after {seconds} s in ")
                    self.assertEqual(os.listdir(), ["p.kasm"])

    def test_a_run_does_not_wait_for_its_time_out(self):
        self.assertEqual(self.kvm(self.write("q.kasm", HELLO), "--timeout", "1e12").out, "hello\n")

    def test_signals_leave_a_whole_trace_and_no_output(self):
        for entry in "in_kernel", "in_host":
            for number, word in {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}.items():
                with self.subTest(entry, signal=number):
                    child = self.running("--entry", entry, "-ox=x.npy", "--trace", "t.json")
                    child.send_signal(number)
                    self.finish(child, -number if number == signal.SIGINT else 128 + number, f"error: {word} in ")
                    self.assertEqual(sorted(os.listdir()), ["p.kasm", "t.json"])
                    events = json.loads(Path("t.json").read_text())["traceEvents"]
                    self.assertIn(entry, [event["name"] for event in events])
                    os.remove("t.json")

    def test_an_ignored_signal_stays_ignored(self):
        child = self.running(
            "--entry=in_host", "--timeout=1", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
        )
        child.send_signal(signal.SIGHUP)
        self.finish(child, 1, "timed out")

    def test_a_lost_output_stops_the_run(self):
        words = ["p.kasm", "--entry=chatter"]
        self.refused(*words, stdout=self.closed_pipe(), status=1, says="standard output: Broken pipe")
        self.refused(*words, stdout=self.full_device(), status=1, says="standard output: No space left")

    def test_a_time_out_ends_a_run_whose_reader_has_stalled(self):
        child = self.start(KVM, "p.kasm", "--entry=chatter", "--timeout=1")
        child.wait(PATIENCE)
        self.finish(child, 1, "timed out")

    def test_one_cpu_thread_uses_at_most_one_core(self):
        before, start = os.times(), time.monotonic()
        self.kvm("p.kasm", "--blocks=64", "x=0", "--cpu-threads=1", "--timeout=0.5", status=1, says="timed out")
        after, elapsed = os.times(), time.monotonic() - start
        self.assertLess(after.children_user - before.children_user, 1.2 * elapsed)


if __name__ == "__main__":
    unittest.main()
