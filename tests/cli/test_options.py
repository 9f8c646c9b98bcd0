"""The shape of kvm's command line: options, commands, entries and launch sizes."""

import os
import re
import unittest

from harness import HELLO, KASM, KVM, ROOT, SAXPY, Case

SIZES = """\
kernel sizes() block 4, 2
    first = or gid.x, gid.y
    first = or first, gid.z
    if eq first, 0
        print "{} {} {}", gdim.x, gdim.y, gdim.z
    end
end
"""


class Options(Case):
    def test_the_walk_from_source_to_answer(self):
        self.kasm(str(ROOT / "examples/walk.kasm"), "-o", "walk.kbc")
        # Of the 36 walks of two steps, 6 return; 0.005 is four standard deviations.
        self.assertAlmostEqual(float(self.kvm("walk.kbc", "steps=2", "walkers=90000").out), 1 / 6, delta=0.005)

    def test_version(self):
        self.assertEqual(self.kvm("--version").out, f"kvm {os.environ['KVM_VERSION']}\n")
        self.assertEqual(self.kasm("--version").out, f"kasm {os.environ['KVM_VERSION']}\n")

    def test_help_and_the_manual_list_the_same_options(self):
        listed = set()
        for program in KVM, KASM:
            text = self.call(program, "--help").out
            self.assertEqual(self.call(program, "missing.kbc", "-h").out, text)
            self.assertLessEqual(max(map(len, text.splitlines())), 80)
            listed |= set(re.findall(r"--[a-z-]+", text))
        manual = (ROOT / "docs/commands.md").read_text().split("## ./dev")[0]
        self.assertEqual(set(re.findall(r"--[a-z][a-z-]+", manual)), listed)

    def test_options_go_anywhere_in_any_spelling(self):
        self.write("p.kasm", 'const K = 1\nhost f(n: i32)\nprint "{} {}", K, n\nend\n')
        for line in (
            "p.kasm n=2 --entry f -D K=7",
            "--entry=f -DK=7 p.kasm n=2",
            "n=2 --define K=7 p.kasm --entry f",
            "--entry other --entry f --define=K=7 -- p.kasm n=2",
        ):
            with self.subTest(line):
                self.assertEqual(self.kvm(*line.split()).out, "7 2\n")

    def test_programs_with_awkward_names(self):
        for name in "-p.kasm", "info", "a=b.kasm", "two words é.kasm":
            with self.subTest(name):
                self.write(name, HELLO)
                self.assertEqual(self.kvm("--", name).out, "hello\n")
                self.assertEqual(self.kvm("./" + name).out, "hello\n")

    def test_a_program_on_standard_input(self):
        module = self.kasm("-", feed=HELLO.encode()).raw
        for program in HELLO.encode(), module:
            self.assertEqual(self.kvm("-", feed=program).out, "hello\n")
            self.assertEqual(self.kvm("/dev/stdin", feed=program).out, "hello\n")

    def test_wrong_usage(self):
        self.write("p.kasm", HELLO)
        for line, says in {
            "": "no program",
            "p.kasm --devise cpu": ["'--devise'", "did you mean '--device'?"],
            "p.kasm --timeo=3": "did you mean '--timeout'?",
            "p.kasm -threads 4": ["'-threads'", "did you mean '--threads'?"],
            "p.kasm --zebra": "the options are --output, --entry",
            "p.kasm --entry": "--entry needs a value",
            "p.kasm --entry=": "--entry needs a value",
            "p.kasm --trace --time": "--trace needs a value",
            "p.kasm --time=1": "--time takes no value",
            "p.kasm --json": "--json goes with",
            "devises": ["did you mean 'devices'?", "the commands are info, devices"],
            "devices p.kasm": "does not take 'p.kasm'",
            "info": "no program",
            "info p.kasm --time": "does not take --time",
            "p.kasm --threads 4": "'main' is a host function",
            "p.kasm --threads 4 --blocks 4": "not both",
        }.items():
            with self.subTest(line):
                self.refused(*line.split(), says=says)

    def test_wrong_option_values(self):
        self.write("p.kasm", SIZES)
        for option, values in {
            "--threads": ["-1", "1,", ",1", "1,2,3,4", "1.5", "4x4", "many"],
            "--timeout": ["0", "-1", "nan", "inf", "1s", "0x10"],
            "--cpu-threads": ["0", "-2", "1.5", "4294967296"],
            "--max-memory": ["0", "0.5", "-1", "5X", "5MM", "5Ki", "M", "1e30"],
        }.items():
            for value in values:
                with self.subTest(option=option, value=value):
                    self.refused("p.kasm", option, value, says=[f"{option} takes", f"'{value}'"])

    def test_the_entry_is_main_else_the_only_kernel(self):
        self.assertEqual(self.kvm(self.write("p.kasm", SIZES + HELLO)).out, "hello\n")
        self.write("p.kasm", SIZES + HELLO.replace("main", "other"))
        self.assertEqual(self.kvm("p.kasm", "--threads", "1").out, "1 1 1\n")
        self.assertEqual(self.kvm("p.kasm", "--entry", "other").out, "hello\n")
        self.refused("p.kasm", says=["needs a launch size", "--threads"])

    def test_a_wrong_entry_lists_the_right_ones(self):
        self.write("p.kasm", SIZES + SAXPY)
        self.refused("p.kasm", says=["no main", "--entry", "the entries are sizes, saxpy"])
        self.refused("p.kasm", "--entry", "saxyp", says=["did you mean 'saxpy'?", "sizes, saxpy"])

    def test_launch_sizes(self):
        self.write("p.kasm", SIZES)
        for line, expected in {
            "--threads 5": "5 1 1\n",
            "--threads 5,3,2": "5 3 2\n",
            "--blocks 3": "12 2 1\n",
            "--blocks 3,4,5": "12 8 5\n",
            "--threads 0": "",
        }.items():
            with self.subTest(line):
                self.assertEqual(self.kvm("p.kasm", *line.split()).out, expected)

    def test_devices_by_name(self):
        self.write("p.kasm", HELLO)
        for name in "cpu", "cpu:interp", "auto":
            self.assertEqual(self.kvm("p.kasm", "--device", name).out, "hello\n")
        self.refused("p.kasm", "--device", "abacus", says="abacus")
        self.refused("p.kasm", "--device", "cuda:999", status=3, says="cuda")
        self.environment["KVM_DEVICE"] = "cuda:999"
        self.refused("p.kasm", status=3, says="cuda")
        self.assertEqual(self.kvm("p.kasm", "--device", "cpu").out, "hello\n")

    def test_max_memory(self):
        self.echo("u8[]")
        for size, limit in {"4096": 4096, "4K": 4096, "4kb": 4096, "1.5MiB": 3 << 19}.items():
            with self.subTest(size):
                self.kvm("echo.kasm", f"x=zeros:{limit}", "--max-memory", size)
                self.refused("echo.kasm", f"x=zeros:{limit + 1}", "--max-memory", size, status=1, says="x=zeros")


if __name__ == "__main__":
    unittest.main()
