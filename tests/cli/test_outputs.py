"""Files are written whole or not at all, wherever they are sent."""

import os
import signal
import stat
import unittest
from pathlib import Path

import numpy as np
from harness import HELLO, KASM, KVM, SAXPY, Case, files_up_to

PAIR = 'host main(a: inout u8[], b: inout u8[])\nprint "ran"\nend\n'


class Outputs(Case):
    def setUp(self):
        super().setUp()
        self.pair = [self.write("pair.kasm", PAIR), "a=1,2", "b=zeros:100000"]

    def test_what_is_saved_does_not_print_and_inputs_stay(self):
        self.write("a.bin", b"\1\2")
        self.write("p.kasm", "host main(a: inout u8[], b: out u8[])\nstore a[0], 9\nend")
        self.assertEqual(self.kvm("p.kasm", "a=a.bin", "b=3", "-oa=c.bin", "--output=a=c.npy").out, "b = [3]\n")
        self.assertEqual(Path("a.bin").read_bytes(), b"\1\2")
        self.assertEqual(Path("c.bin").read_bytes(), b"\x09\2")
        self.assertEqual(np.load("c.npy").tolist(), [9, 2])
        self.kvm("p.kasm", "a=a.bin", "b=3", "-o", "a=a.bin")
        self.assertEqual(Path("a.bin").read_bytes(), b"\x09\2")

    def test_outputs_are_checked_before_the_run(self):
        os.mkdir("folder.npy")
        os.symlink("loop.npy", "loop.npy")
        os.symlink("x.npy", "link.npy")
        for line, says in {
            "-o c=x.npy": "the outputs are a: u8[], b: u8[]",
            "-o x.npy": "-o takes NAME=FILE",
            "-o a=": "names no file",
            "-o a=x.csv": "not a .npy, .png or .bin file",
            "-o a=missing/x.npy": "No such file or directory",
            "-o a=pair.kasm/x.npy": "Not a directory",
            "-o a=folder.npy": "Is a directory",
            "-o a=loop.npy": "symbolic links",
            "-o a=/dev/fd/99": "Bad file descriptor",
            f"-o a={'n' * 300}.npy": "too long",
            "-o a=npy:pair.kasm": "would overwrite the program",
            "-o a=x.npy -o b=./x.npy": "two outputs",
            "-o a=x.npy -o b=link.npy": "two outputs",
            "-o a=x.npy --trace x.npy": "two outputs",
            "--trace pair.kasm": "would overwrite the program",
            "--trace missing/t.json": "No such file or directory",
        }.items():
            with self.subTest(line):
                self.refused(*self.pair, *line.split(), says=says)
        self.write("a.bin", b"\1")
        self.refused("pair.kasm", "a=a.bin", "b=1", "--trace", "a.bin", says="would overwrite an input")

    def test_no_output_overwrites_an_input_by_any_path(self):
        self.write("p.kasm", "host main(m: in u8[,], s: u32, y: out u8[])\nend\n")
        files = {"m.bin": b"\1\2\3\4", "s.bin": b"\5\0\0\0", "y.raw": b"\6"}
        for name, content in files.items():
            os.symlink(self.write(name, content), "soft-" + name)
            os.link(name, "hard-" + name)
        os.symlink(".", "here")
        words = "p.kasm", "m=m.bin:2x2", "s=s.bin", "y=bin:y.raw"
        for name in files:
            for alias in "soft-" + name, "hard-" + name, "here/" + name:
                self.refused(*words, "--trace", alias, says="would overwrite an input")
                if name != "y.raw":
                    self.refused(*words, "-oy=bin:" + alias, says="would overwrite an input")
            self.refused(*words, "--trace", name, says="would overwrite an input")
        with open("m.bin", "r+b") as both:
            self.refused(*words, "-oy=-", stdout=both, says="would overwrite an input")
            self.refused("p.kasm", "m=bin:-:2x2", "s=1", "y=1", "--trace=m.bin", stdin=both, says="overwrite an input")
        self.assertEqual({name: Path(name).read_bytes() for name in files}, files)
        self.kvm(*words, "-oy=./s.bin", "-oy=bin:soft-y.raw")
        self.assertEqual(Path("s.bin").read_bytes(), b"\6")

    def test_no_output_overwrites_a_source(self):
        files = {"s.kasm": 'include "part.inc"\nkernel k(y: out u8[])\nend\n', "lib/part.inc": "const A = 1\n"}
        for name, text in files.items():
            self.write(name, text)
        os.symlink("lib/part.inc", "link")
        os.mkdir("build")
        for name in "lib/part.inc", "link":
            for words in ["-o", name], ["-d", "-o", name]:
                self.refused("s.kasm", "-Ilib", *words, program=KASM, says="would overwrite a source")
            for words in ["-oy=bin:" + name], ["--trace", name]:
                self.refused("s.kasm", "-Ilib", "--threads=1", "y=1", *words, says="would overwrite a source")
            self.refused("emit", "s.kasm", "-Ilib", "--target=ptx", "-o", name, says="would overwrite a source")
        for module, *options in ["s.kbc"], ["other.kbc"], ["build/other.kbc"], ["build/s.kbc", "--strip"]:
            self.kasm("s.kasm", "-Ilib", "-o", module, *options)
            self.refused("-d", module, "-o", "s.kasm", program=KASM, says="would overwrite a source")
            self.kasm("-d", module, "-o", "listing.kasm")
        self.refused("-d", "s.kbc", "-o", "blur.comp", program=KASM, says="the place of a source")
        self.refused("s.kbc", "--threads=1", "y=1", "--trace", "listing.kasm", says="the place of a source")
        self.assertEqual({name: Path(name).read_text() for name in files}, files)

    def test_a_launch_that_drops_lines_says_so_on_standard_error(self):
        self.write("p.kasm", 'kernel k()\nprint "{:1023}", gid.x\nend\n')
        for options in [], ["--time", "--json"]:
            result = self.kvm("p.kasm", "--threads=16387", *options, says="note: kernel 'k' printed more than 16 MiB")
            self.assertTrue(result.out.endswith("[3 more lines dropped: a launch prints at most 16 MiB]\n"))
        self.kvm("p.kasm", "--threads=16384")

    def test_a_trap_leaves_the_old_file(self):
        self.write("y.npy", b"old")
        self.write("p.kasm", SAXPY)
        self.refused("p.kasm", "--threads=3", "a=1", "x=1,2", "y=1,2", "-oy=y.npy", status=1, says="x[2]")
        self.assertEqual(Path("y.npy").read_bytes(), b"old")

    def test_a_full_disk_leaves_every_old_file(self):
        self.write("a.npy", b"old")
        self.kvm(*self.pair, "-oa=a.npy", "-ob=b.npy", preexec_fn=files_up_to(4096), status=1, says="'b.npy'")
        self.kvm(*self.pair, "-oa=a.npy", "-ob=/dev/full", status=1, says="'/dev/full': No space left")
        self.kvm(*self.pair, "-oa=a.npy", stdout=self.full_device(), status=1, says="No space left")
        self.assertEqual(Path("a.npy").read_bytes(), b"old")
        self.assertEqual(sorted(os.listdir()), ["a.npy", "pair.kasm"])
        self.assertTrue(stat.S_ISCHR(os.stat("/dev/full").st_mode))

    def test_a_full_disk_under_a_picture(self):
        np.save("x.npy", np.random.default_rng(1).integers(0, 256, (200, 200)))
        self.echo("u8[,]")
        self.refused("echo.kasm", "x=x.npy", "-ox=x.png", preexec_fn=files_up_to(100), status=1, says="'x.png'")

    def test_links_and_permissions_survive(self):
        os.chmod(self.write("real/a.bin", b"old"), 0o640)
        os.symlink("a.bin", "real/hop.bin")
        os.symlink("real/hop.bin", "a.bin")
        os.symlink("real/new.bin", "b.bin")
        self.kvm(*self.pair, "-oa=a.bin", "-ob=b.bin", umask=0o022)
        self.assertTrue(all(map(os.path.islink, ["a.bin", "b.bin", "real/hop.bin"])))
        self.assertEqual(Path("real/a.bin").read_bytes(), b"\1\2")
        self.assertEqual(stat.S_IMODE(os.stat("real/a.bin").st_mode), 0o640)
        self.assertEqual(stat.S_IMODE(os.stat("real/new.bin").st_mode), 0o644)

    def test_an_array_on_standard_output_moves_text_to_standard_error(self):
        for name in "-", "/dev/stdout", "/dev/fd/1":
            self.assertEqual(self.kvm(*self.pair, "-oa=bin:" + name, says=["ran\nb = [0, "]).raw, b"\1\2")
        with open(self.write("log", b"before"), "ab") as log:
            self.kvm(*self.pair, "-oa=bin:/dev/stdout", stdout=log, says="ran")
        self.assertEqual(Path("log").read_bytes(), b"before\1\2")

    def test_a_named_pipe_is_written_in_place(self):
        os.mkfifo("pipe.bin")
        reader = os.open("pipe.bin", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        self.kvm(*self.pair, "-oa=pipe.bin", "-ob=/dev/null")
        self.assertEqual(os.read(reader, 100), b"\1\2")

    def test_an_interruption_while_saving_leaves_nothing(self):
        os.mkfifo("pipe")
        child = self.start(KVM, self.echo("u8[]"), "x=zeros:10000000", "-ox=x.npy", "-ox=pipe")
        with open("pipe", "rb"):
            child.send_signal(signal.SIGINT)
            self.finish(child, -signal.SIGINT)
        self.assertEqual(sorted(os.listdir()), ["echo.kasm", "pair.kasm", "pipe"])

    def test_binary_data_stays_off_a_terminal(self):
        ends = os.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        self.refused(*self.pair, "-oa=-", stdout=ends[1], says="terminal")
        self.refused("pair.kasm", "-o-", program=KASM, stdout=ends[1], says="terminal")

    def test_every_command_reports_a_lost_standard_output(self):
        self.write("p.kasm", HELLO)
        self.echo("i32")
        for command in (
            (KVM, "p.kasm"),
            (KVM, "echo.kasm", "x=1"),
            (KVM, "echo.kasm", "x=1", "-ox=-"),
            (KVM, "info", "p.kasm"),
            (KVM, "devices"),
            (KVM, "--help"),
            (KASM, "--version"),
            (KASM, "-d", "p.kasm"),
        ):
            for cause, options in {
                "Broken pipe": {"stdout": self.closed_pipe()},
                "No space left": {"stdout": self.full_device()},
                "Bad file descriptor": {"preexec_fn": lambda: os.close(1)},
            }.items():
                with self.subTest(command=command, cause=cause):
                    result = self.call(*command, status=1, says="standard output: " + cause, **options)
                    self.assertEqual(result.err.count("\n"), 1)


if __name__ == "__main__":
    unittest.main()
