"""The progress line, and the names in the errors of runs that are stopped."""

import contextlib
import os
import pty
import re
import signal
import unittest

from harness import HELLO, KVM, PATIENCE, Case

# The first half of the blocks end at once, and the rest never do.
HALF = """\
kernel half(x: inout u32[])
    return if lt gid.x, 262144
    loop
        v = atomic.load x[0]
        break if eq v, 1
    end
end

host launches(x: inout u32[])
    launch half(x) threads 524288
end

host spins(x: inout u32[])
    print "started"
    loop
        v = load x[0]
        break if eq v, 1
    end
end
"""
ERASE = "\r\x1b[K"


class Progress(Case):
    def setUp(self):
        super().setUp()
        self.write("p.kasm", HALF)
        self.environment["TERM"] = "xterm"

    def on_terminal(self, *words, until=None):
        """All that the terminal gets. The run is interrupted once that matches `until`."""
        screen, line = pty.openpty()
        self.addCleanup(os.close, screen)
        child = self.start(KVM, *words, stdout=line, stderr=line)
        os.close(line)
        text = ""
        with contextlib.suppress(OSError):
            while part := os.read(screen, 4096):
                text += part.decode()
                if until and re.search(until, text):
                    child.send_signal(signal.SIGINT)
                    until = None
        child.wait(PATIENCE)
        return text

    def test_a_kernel_shows_its_share_and_the_line_is_erased(self):
        text = self.on_terminal("p.kasm", "--entry=launches", "x=0", "--timeout=60", until=r"\d\.\d s")
        drawn = re.match(re.escape(ERASE) + r"kernel half: (\d+)% of blocks, (\d+\.\d) s", text)
        self.assertLessEqual(int(drawn[1]), 50)
        self.assertGreaterEqual(float(drawn[2]), 1)
        last = "p.kasm:1:1: error: interrupted in kernel 'half'\r\n  launched at p.kasm:10:5\r\n"
        self.assertEqual(text.split(ERASE)[-1], last)

    def test_a_host_function_is_named(self):
        text = self.on_terminal("p.kasm", "--entry=spins", "x=0", "--timeout=60", until=r"\d\.\d s")
        self.assertRegex(text, "^started\r\n" + re.escape(ERASE) + r"host spins: \d+\.\d s")
        self.assertIn(ERASE + "p.kasm:18:5: error: interrupted in host function 'spins'", text)

    def test_no_line_in_a_short_run_on_a_dumb_terminal_or_in_a_pipe(self):
        self.assertEqual(self.on_terminal(self.write("q.kasm", HELLO)), "hello\r\n")
        words = ["p.kasm", "--entry=spins", "x=0", "--timeout=1.3"]
        error = "p.kasm:18:5: error: timed out after 1.3 s in host function 'spins'"
        self.assertEqual(self.kvm(*words, status=1, says=error).err, error + "\n")
        self.environment["TERM"] = "dumb"
        self.assertEqual(self.on_terminal(*words), f"started\r\n{error}\r\n")


if __name__ == "__main__":
    unittest.main()
