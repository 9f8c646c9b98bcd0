"""The assembler's command line and its diagnostics."""

import os
import unittest
from pathlib import Path

from harness import HELLO, KASM, SAXPY, Case, files_up_to


class Kasm(Case):
    def test_barrier_that_needs_the_block_size_needs_version_2(self):
        for start, version in ("0", 1), ("lid.x", 2):
            self.kasm(self.write("k.kasm", f"kernel k() block 64\nfor i in {start}, 256, 64\nbarrier\nend\nend\n"))
            self.assertEqual(Path("k.kbc").read_bytes()[4], version)
            self.assertIn(f"format version {version}", self.kvm("info", "k.kbc").out)

    def test_the_module_goes_beside_the_source(self):
        for source, module in {"a.b/p.kasm": "a.b/p.kbc", "a.b/q": "a.b/q.kbc", "r.1.txt": "r.1.kbc"}.items():
            self.assertEqual(self.kasm(self.write(source, HELLO)).out, "")
            self.assertEqual(self.kvm(module).out, "hello\n")

    def test_defines_and_include_folders(self):
        self.write("lib/k.kasm", "const K = 1\n")
        self.write("p.kasm", 'include "k.kasm"\nconst J = 2\nhost main()\nprint "{} {}", K, J\nend\n')
        self.kasm("-Iempty", "-I", "lib", "p.kasm", "-DK=5", "-D", "J=-6", "--output=q.kbc")
        self.assertEqual(self.kvm("q.kbc").out, "5 -6\n")
        self.assertEqual(self.kvm("p.kasm", "--include-dir", "lib").out, "1 2\n")
        self.refused("p.kasm", program=KASM, says=["p.kasm:1:", "k.kasm"])
        self.refused("p.kasm", "-Ilib", "-DNOPE=1", program=KASM, says="NOPE")
        self.refused("p.kasm", "-Ilib", "-DK", program=KASM, says="K")
        self.refused("q.kbc", "-DK=1", says="already assembled")

    def test_a_depfile_names_the_files_that_were_read(self):
        self.write("my lib/a#$.kasm", 'include "b.kasm"\ninclude "std/reduce.kasm"\n')
        self.write("my lib/b.kasm", "const B = 1\n")
        self.kasm(self.write("p.kasm", 'include "a#$.kasm"\n' + HELLO), "-I", "my lib", "--depfile", "p.d")
        a, b = "my\\ lib/a\\#$$.kasm", "my\\ lib/b.kasm"
        rules = f"p.kbc: p.kasm \\\n  {a} \\\n  {b}\n{a}:\n{b}:\n"
        self.assertEqual(Path("p.d").read_text(), rules)
        for words, says in (
            (["--depfile", "my lib/b.kasm"], "overwrite a source"),
            (["--depfile", "p.kbc"], "overwrite the output"),
            (["--depfile", "p.d", "-o", "-"], "needs an output file"),
            (["--depfile", "p.d", "-o", "a\nb.kbc"], "cannot name"),
        ):
            self.refused("p.kasm", "-Imy lib", *words, program=KASM, says=says)
        self.assertEqual(Path("p.d").read_text(), rules)

    def test_disassembly_assembles_to_the_same_code(self):
        self.kasm(self.write("p.kasm", SAXPY + HELLO))
        stripped = self.kasm("p.kasm", "--strip", "-o", "-").raw
        self.assertLess(len(stripped), os.path.getsize("p.kbc"))
        text = self.kasm("-d", "p.kbc").raw
        self.assertEqual(self.kasm("-", "--strip", feed=text).raw, stripped)
        self.kasm("-d", "p.kbc", "-o", "again.kasm")
        self.assertEqual(Path("again.kasm").read_bytes(), text)

    def test_the_source_is_never_overwritten(self):
        for name in "p.kasm", "other.kasm":
            self.write(name, HELLO)
        self.kasm("p.kasm", "-o", "module.kbc")
        os.symlink("p.kasm", "p.kbc")
        os.link("p.kasm", "hard")
        for line in "p.kasm", "p.kasm -o ./p.kasm", "p.kasm -o hard", "module.kbc --strip", "-d p.kasm -o p.kasm":
            with self.subTest(line):
                self.refused(*line.split(), program=KASM, says="would overwrite the input")
        self.refused("p.kasm", "-o", "other.kasm", program=KASM, says="in the place of a source")
        for name in "p.kasm", "other.kasm":
            self.assertEqual(Path(name).read_text(), HELLO)

    def test_a_failure_leaves_the_old_module(self):
        self.write("p.kbc", b"old")
        self.refused(self.write("p.kasm", "nonsense\n"), program=KASM, says="p.kasm:1:")
        self.write("p.kasm", SAXPY)
        self.refused("p.kasm", program=KASM, preexec_fn=files_up_to(20), status=1, says="cannot write 'p.kbc'")
        self.refused("p.kasm", "-o/dev/full", program=KASM, status=1, says="No space left")
        self.assertEqual(Path("p.kbc").read_bytes(), b"old")

    def test_wrong_usage(self):
        self.write("p.kasm", HELLO)
        for line, says in {
            "": "no file",
            "p.kasm q.kasm": "one file at a time",
            "p.kasm --stirp": "did you mean '--strip'?",
            "p.kasm -o": "-o (--output) needs a value",
            "-d p.kasm --strip": "--strip does not go with -d",
            "p.kasm -o missing/p.kbc": "No such file or directory",
        }.items():
            with self.subTest(line):
                self.refused(*line.split(), program=KASM, says=says)

    def test_diagnostics_quote_the_line(self):
        self.write("p.kasm", b"host main()\r\n\ta = addd 1, 2\r\n    b = add 1, missing\r\nend\r\n")
        lines = self.refused("p.kasm", program=KASM, says="addd").err.splitlines()
        self.assertRegex(lines[0], r"^p\.kasm:2:6: error: ")
        self.assertEqual(lines[1:3], ["     a = addd 1, 2", "         ^~~~"])
        self.assertRegex(lines[3], r"^  hint: did you mean .add.")
        self.assertRegex(lines[4], r"^p\.kasm:3:16: error: .*missing")
        self.assertEqual(self.refused("p.kasm", says="addd").err.splitlines(), lines)

    def test_a_lone_carriage_return_hides_no_code(self):
        for line in b'; note\r print "a"', b'print "a" ; note\r\rprint "b"', b"return\rif false":
            self.refused(self.write("p.kasm", b"host main()\r\n" + line + b"\nend\n"), says=["p.kasm:2:", "(CR)"])
        self.write("p.kasm", b'host main()\n\rprint "a" ; one\r ; two\r\r\nend\n')
        self.assertEqual(self.kvm("p.kasm").out, "a\n")

    def test_an_included_file_that_is_no_source_is_not_quoted(self):
        self.write("p.kasm", 'include "notes.txt"\n' + HELLO)
        for text in "secret\n", "host secret\n", "const A = secret\nsecret\n", "; a\n\nend secret\n", "a\rsecret\n\n":
            self.write("notes.txt", text)
            said = self.refused("p.kasm", says=["p.kasm:1:9: ", '"notes.txt" is not a kasm source']).err
            self.assertNotIn("secret", said)
        self.write("notes.txt", "const A = 1\nfunc f()\nloop\nbreak\nend\nreturn\nend\n")
        self.assertEqual(self.kvm("p.kasm").out, "hello\n")

    def test_a_truncated_quotient_is_no_float(self):
        uses = "x: f32 = HALF", "x = mul 2.0, -HALF", "x = TWICE:f64", "x = HALF:f32"
        constants = "const X = HALF * 2.0", "const X = 4 / 3 * 3.14", "const X: f64 = 1 / 3", "const X: f32[] = 1 / 2"
        start = "const HALF = 1 / 2\nconst TWICE = 2 * HALF\n"
        for text in *(f"host main()\n{use}\nend\n" for use in uses), *constants:
            self.refused(self.write("p.kasm", start + text), says=["dropped its remainder", "1.0 / 2"])
        self.write("p.kasm", start + """const WHOLE = 6 / 2
            const N: i32 = 7 / 2
            const MEANT = N * 0.5
            host main()
                x = to.f32 TWICE
                print "{} {} {} {}", HALF, x, WHOLE:f32, MEANT
            end""")
        self.assertEqual(self.kvm("p.kasm").out, "0 0.0 3.0 1.5\n")

    def test_the_caret_counts_characters_and_long_lines_are_cut(self):
        for text in "é€", "é" * 150:
            self.write("p.kasm", f'host main()\nprint "{text} {{}}", missing ; \x1b[2J{text}\nend\n')
            _, quote, caret, *_ = self.refused("p.kasm", program=KASM, says="missing").err.splitlines()
            self.assertEqual(caret.index("^"), quote.index("missing"))
            self.assertLess(len(quote), 200)
            self.assertNotIn("\x1b", quote)


if __name__ == "__main__":
    unittest.main()
