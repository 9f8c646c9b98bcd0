"""The runner must be able to fail. A shell script plays kvm: it runs the case's lines that start with `$`."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from .coverage import unused_opcodes

TESTS = Path(__file__).resolve().parent.parent
PLAYER = """#!/bin/sh
case "$*" in *"--device absent") exit 3 ;; esac
[ "$1" = devices ] && exec echo '{"devices": [{"name": "gpu:0", "flushes_f32_subnormals": true}]}'
eval "$(sed -n 's/^\\$ //p' "$1")"
"""
ASSEMBLER = """#!/bin/sh
for last; do :; done
{ echo "\\$ echo assembled $1 $2 $3"; cat "$1"; } > "$last"
"""


class RunnerTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.cases = self.folder / "cases"
        self.cases.mkdir()
        for name, text in (("kvm", PLAYER), ("kasm", ASSEMBLER)):
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)

    def run_cases(self, cases, *options):
        for name, text in cases.items():
            path = self.cases / f"{name}.kasm"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode())
        command = [sys.executable, "-B", "-m", "conformance", self.cases, "--kvm", self.folder / "kvm", *options]
        return subprocess.run(command, cwd=TESTS, capture_output=True, text=True, check=False)

    def assert_ends(self, done, status, summary):
        self.assertEqual((done.returncode, done.stdout.splitlines()[-1]), (status, summary), done.stdout + done.stderr)

    def test_met_expectations_pass(self):
        cases = {
            "output": "; stdout: a  b\n; stdout:\n$ echo 'a  b'; echo\n",
            "windows": "\ufeff; stdout: a\r\n$ echo a\n",
            "deep/trap": "; exit: 1\n; stderr: hint\n; error: bad\nx ; <- error\n"
            '$ echo "$1:4:1: error: bad hint" >&2; exit 1\n',
            "arguments": "; args: 'a b' c\n; stdout: a b|c|--device|cpu\n$ echo \"$2|$3|$4|$5\"\n",
            "prose": '; Columns: the exit status.\n; exit: 0\nprint "; <- eror"\n',
            "include/part": "",
        }
        self.assert_ends(self.run_cases(cases), 0, "5 passed, 0 failed")

    def test_each_fault_fails_by_name(self):
        cases = {
            "wrong_line": "; stdout: a\n$ echo b\n",
            "extra_line": "; stdout: a\n$ echo a; echo a\n",
            "missing_line": "; stdout: a\n",
            "trailing_space": "; stdout: a\n$ echo 'a '\n",
            "unended_line": "; stdout: a\n$ printf a\n",
            "wrong_status": "; exit: 1\n$ exit 2\n",
            "unexpected_status": "; stdout: a\n$ echo a; exit 1\n",
            "lost_device": "; stdout: a\n$ exit 3\n",
            "missing_text": "; stderr: a\n$ echo b >&2\n",
            "text_only_quoted": "; error: name\n$ printf 'name.kasm:1:1: error: bad\\n  name\\n' >&2\n",
            "wrong_place": 'x ; <- error\n$ echo "$1:11:" >&2\n',
            "sanitizer": "; exit: 1\n$ echo '==1==ERROR: LeakSanitizer: leaks' >&2; exit 1\n",
            "no_expectation": "; heavy\n; args: a\n",
            "two_statuses": "; exit: 0\n; exit: 0\n",
        }
        slips = ("; stdot: a", ";stdout: a", "; stdout:a", "; Stdout: a", "; exit 1", "; exit: one", "; stderr:")
        for number, slip in enumerate((*slips, "; heavey", "; output: a", "x ; <- eror", "x ;<- error")):
            cases[f"slip_{number}"] = f"; exit: 0\n{slip}\n"
        done = self.run_cases({**cases, "good": "; exit: 0\n"})
        self.assert_ends(done, 1, f"1 passed, {len(cases)} failed")
        for name in cases:
            self.assertIn(f"FAIL {self.cases / name}.kasm\n", done.stdout)

    def test_a_hang_fails(self):
        done = self.run_cases({"hang": "; exit: 0\n$ exec sleep 60\n"}, "--timeout", "0.3")
        self.assert_ends(done, 1, "0 passed, 1 failed")
        self.assertIn("timed out", done.stdout)

    def test_a_run_that_is_cut_short_still_counts(self):
        cases = {"a": "; exit: 0\n", "b": "; exit: 0\n$ exec sleep 60\n", "c": "; exit: 0\n"}
        done = self.run_cases(cases, "--seconds", "2", "--jobs", "1")
        self.assert_ends(done, 75, "1 passed, 0 failed, 2 not run")
        self.assertIn(f"CUT {self.cases / 'b'}.kasm", done.stdout)

    def test_running_nothing_fails(self):
        self.assert_ends(self.run_cases({}), 1, "0 passed, 0 failed")

    def test_an_absent_device_skips_unless_required(self):
        cases = {"good": "; exit: 0\n"}
        self.assertEqual(self.run_cases(cases, "--device", "absent").returncode, 77)
        self.assertEqual(self.run_cases(cases, "--device", "absent", "--require-device").returncode, 1)

    def test_subnormals_are_skipped_by_name_only_where_they_are_flushed(self):
        output = "; stdout: a\n; stdout: b\n"
        cases = {
            "whole": f"{output}; subnormals: f32\n",
            "line": f"{output}; subnormals: f32 2\n$ echo a; echo 0\n",
            "right_anyway": f"{output}; subnormals: f32 2\n$ echo a; echo b\n",
            "other_line": f"{output}; subnormals: f32 2\n$ echo 0; echo b\n",
            "missing_line": f"{output}; subnormals: f32 2\n$ echo a\n",
            "other_type": f"{output}; subnormals: f64\n",
        }
        self.assert_ends(self.run_cases(cases), 1, "1 passed, 5 failed")
        done = self.run_cases(cases, "--device", "gpu")
        self.assert_ends(done, 1, "0 passed, 3 failed, 3 skipped")
        for name in "whole", "line", "right_anyway":
            self.assertIn(f"SKIP {self.cases / name}.kasm: ", done.stdout)

    def test_heavy_cases_can_be_chosen(self):
        cases = {"light": "; exit: 0\n", "weighty": "; heavy\n; exit: 1\n"}
        self.assert_ends(self.run_cases(cases), 1, "1 passed, 1 failed")
        self.assert_ends(self.run_cases(cases, "--heavy", "never"), 0, "1 passed, 0 failed")
        self.assert_ends(self.run_cases(cases, "--heavy", "only"), 1, "0 passed, 1 failed")

    def test_examples_run_only_with_expectations(self):
        (self.folder / "plain.kasm").write_text("$ exit 1\n")
        (self.folder / "wrong.kasm").write_text("; stdout: a\n")
        self.assert_ends(self.run_cases({}, "--examples", self.folder), 1, "0 passed, 1 failed")

    def test_the_assembler_gets_its_own_options(self):
        cases = {"both": '; args: -D N=1 x=2\n; stdout: assembled both.kasm -D N=1\n; stdout: x=2\n$ echo "$2"\n'}
        self.assert_ends(self.run_cases(cases, "--kasm", self.folder / "kasm"), 0, "1 passed, 0 failed")

    def test_unused_opcodes_are_named(self):
        table = "".join(f'KVM_OP({name.upper()}, 0x01, "{name}", "")\n' for name in ("add", "min", "max", "abs", "neg"))
        (self.cases / "runs.kasm").write_text('; x = abs y\nmin = add a, b\nx = min\nprint "x = max a, b"\n')
        (self.cases / "refused.kasm").write_text("; exit: 2\nx = neg y\n")
        self.assertEqual(unused_opcodes(table, list(self.cases.iterdir())), ["MIN", "MAX", "ABS", "NEG"])
