"""Arguments written on the command line or held in raw files, and results as they print."""

import os
import struct
import unittest
from pathlib import Path

import numpy as np
import plain_png
from harness import SAXPY, Case


class Arguments(Case):
    def check(self, type_name, text, printed):
        with self.subTest(type=type_name, text=text):
            self.assertEqual(self.kvm(self.echo(type_name), "x=" + text).out, f"x = {printed}\n")

    def test_a_kernel_directly(self):
        self.write("p.kasm", SAXPY)
        result = self.kvm("p.kasm", "--threads", "3", "y=10,20,30,40", "a=2", "x=1,2,3")
        self.assertEqual(result.out, "y = [12.0, 24.0, 36.0, 40.0]\n")

    def test_matrices(self):
        self.check("f32x2x3", "[[1,2,3],[4,5,6]]", "[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]")
        self.check("i64x2x2", "1,2,3,4", "[[1, 2], [3, 4]]")
        self.check("u8x2x2[]", "1,2,3,4,5,6,7,8", "[[[1, 2], [3, 4]], [[5, 6], [7, 8]]]")
        self.check("u8x3x2[,]", "zeros:1x1", "[[[[0, 0], [0, 0], [0, 0]]]]")
        for name, shape in ("f64x4x4", (4, 4)), ("f64x2x3[,,,]", (2, 1, 2, 3, 2, 3)):
            given = np.asfortranarray(np.arange(np.prod(shape), dtype=float).reshape(shape))
            np.save("m.npy", given)
            self.kvm(self.echo(name), "x=m.npy", "-o", "x=out.npy")
            np.testing.assert_array_equal(np.load("out.npy"), given, strict=True)
        self.refused(self.echo("f32x2x3"), "x=[[1,2],[3,4],[5,6]]", says="the last two of lengths 2 and 3")
        self.refused(self.echo("f32x2x2[,]"), "x=zeros:2x2", "-o", "x=m.png", says="f32x2x2[,] cannot be a picture")
        self.write("p.kasm", 'host main(m: f32x2x2, n: i32 = 3) -> (t: f32x2x2, k: i32)\nreturn m.T, n\nend')
        self.assertEqual(self.kvm("p.kasm", "m=1,2,3,4").out, "t = [[1.0, 3.0], [2.0, 4.0]]\nk = 3\n")

    def test_scalars_and_vectors(self):
        self.check("bool", "true", "true")
        self.check("i32", "-2147483648", "-2147483648")
        self.check("u32", "0xff", "255")
        self.check("i64", "-9223372036854775808", str(-(2**63)))
        self.check("u64", "18446744073709551615", str(2**64 - 1))
        self.check("f32", "16777217", "16777216.0")
        self.check("f32", "-inf", "-inf")
        self.check("f64", "0.1", "0.1")
        self.check("f64", "-0.0", "-0.0")
        self.check("f32x3", "1,2.5,-3", "[1.0, 2.5, -3.0]")
        self.check("i64x2", "[1, -2]", "[1, -2]")
        self.check("boolx2", "true,false", "[true, false]")

    def test_lists_and_zeros(self):
        self.check("i32[]", "7", "[7]")
        self.check("i8[]", " -128, 127 ", "[-128, 127]")
        self.check("f16[]", "0.5,2049", "[0.5, 2048.0]")
        self.check("bf16[]", "257", "[256.0]")
        self.check("u8[,]", "[[1,2,3],[4,5,6]]", "[[1, 2, 3], [4, 5, 6]]")
        self.check("i32x2[]", "1,2,3,4", "[[1, 2], [3, 4]]")
        self.check("i32x2[]", "[[1, 2], [3, 4]]", "[[1, 2], [3, 4]]")
        self.check("i32[,]", "zeros:2x3", "[[0, 0, 0], [0, 0, 0]]")
        self.check("u8x2[,,,]", "zeros:1x1x1x1", "[[[[[0, 0]]]]]")
        self.check("f32[]", "[]", "[]")
        self.check("f32x3[,]", "[]", "[]")
        self.check("f32[,]", "zeros:4294967295x0", "[]")

    def on_terminal(self, type_name, text):
        reader, writer = os.openpty()
        with open(reader) as screen, open(writer) as terminal:
            self.kvm(self.echo(type_name), f"x={text}", stdout=terminal)
            return screen.readline().removeprefix("x = ").rstrip()

    def test_long_arrays_are_shortened_only_on_a_terminal(self):
        self.check("i32[]", str(list(range(200))), str(list(range(200))))
        self.assertEqual(self.on_terminal("i32[]", list(range(100))), str(list(range(100))))
        self.assertEqual(self.on_terminal("i32[]", list(range(101))), "[0, 1, 2, ..., 98, 99, 100]")
        self.assertEqual(self.on_terminal("i32x2[]", "zeros:100"), str([[0, 0]] * 100))
        rows = [list(range(60)), list(range(60, 120))]
        self.check("i32[,]", str(rows), str(rows))
        ends = "[[0, 1, 2, ..., 57, 58, 59], [60, 61, 62, ..., 117, 118, 119]]"
        self.assertEqual(self.on_terminal("i32[,]", rows), ends)
        for type_name, shape in ("u8[,,]", "5x5x5"), ("u8[,,,]", "9x9x9x9"):
            printed = self.on_terminal(type_name, "zeros:" + shape)
            self.assertIn("...", printed)
            self.assertLessEqual(printed.count("0"), 100)

    def test_defaults(self):
        self.write("p.kasm", 'host main(a: i32 = 1, b: bool = true, c: f32 = 2.5)\nprint "{} {} {}", a, b, c\nend')
        self.assertEqual(self.kvm("p.kasm").out, "1 true 2.5\n")
        self.assertEqual(self.kvm("p.kasm", "b=false").out, "1 false 2.5\n")
        self.assertEqual(self.kvm("p.kasm", "c=4", "a=-9").out, "-9 true 4.0\n")

    def test_results_print_after_the_program(self):
        self.write("p.kasm", 'host main(a: in i32[], b: out i32[]) -> (i32, f32)\nprint "hi"\nreturn 1, 2.0\nend')
        self.assertEqual(self.kvm("p.kasm", "a=1", "b=5").out, "hi\nb = [5]\nresult0 = 1\nresult1 = 2.0\n")
        self.assertEqual(self.kvm(self.write("p.kasm", "host main() -> i32\nreturn 7\nend")).out, "result = 7\n")

    def test_a_result_hides_the_parameter_of_its_name(self):
        self.write("p.kasm", "host main(y: inout i32[]) -> (y: i32[])\nstore y[0], 4\nreturn y\nend")
        self.assertEqual(self.kvm("p.kasm", "y=1,2").out, "y = [4, 2]\n")

    def test_wrong_names_list_the_right_ones(self):
        self.write("p.kasm", "host main(input: in f32[], sums: out u32[,], steps: u32 = 3)\nend")
        listing = "the parameters are input: in f32[], sums: out u32[,], steps: u32 (optional)"
        self.refused("p.kasm", "stpes=1", says=["no parameter 'stpes'", "did you mean 'steps'?", listing])
        self.assertNotIn("did you mean", self.refused("p.kasm", "zebra=1", says=listing).err)
        self.refused("p.kasm", says=["needs values for input, sums", "sums=zeros:SHAPE", listing])
        self.refused("p.kasm", "17", says=["'17' is not of the form name=value", listing])
        self.refused("p.kasm", "steps=1", "steps=2", says="'steps' is given twice")

    def test_wrong_values(self):
        self.write("data.csv", "1,2\n")
        for type_name, text, says in [
            ("i32", "", "expected a value"),
            ("i32", "1.0", "1.0"),
            ("i32", "2147483648", "i32"),
            ("u32", "-1", "u32"),
            ("f32", "1,5", "takes 1 value, not 2"),
            ("f32", "zeros:3", "not an array"),
            ("bool", "maybe", "maybe"),
            ("f32x3", "1,2", "takes 3 values, not 2"),
            ("u8[]", "1,256", "256"),
            ("i32[]", "1,,2", "expected a value at ',2'"),
            ("i32[]", "1,2,", "expected a value at the end"),
            ("i32[]", "1 2", "expected ','"),
            ("i32[]", "[1,2", "expected ',' or ']'"),
            ("i32[]", "[1]]", "expected nothing more"),
            ("i32[]", "[[1]]", "the shape is (1, 1), but i32[] needs 1 axis"),
            ("i32[]", "[" * 1000, "nest too deeply"),
            ("i32[,]", "1,2", "brackets"),
            ("i32[,]", "[[1,2],[3]]", "rows differ in length: 2 and 1"),
            ("i32x3[]", "1,2,3,4", "multiple of 3"),
            ("i32[]", "zeros:", "not a shape"),
            ("i32[]", "zeros:-1", "not a shape"),
            ("i32[]", "zeros:4x5", "not a shape for i32[]"),
            ("i32[,]", "zeros:20", "as in 4x5"),
            ("i32[]", "data.csv", "not a .npy, .png or .bin file"),
        ]:
            with self.subTest(type=type_name, text=text):
                self.refused(self.echo(type_name), "x=" + text, says=["error: x=", says])

    def test_raw_files(self):
        data = struct.pack("<6h", 1, -2, 3, -4, 5, -6)
        for name in "a.bin", "a.raw":
            self.write(name, data)
        self.check("i16[]", "a.bin", "[1, -2, 3, -4, 5, -6]")
        self.check("i16x3[]", "bin:a.raw", "[[1, -2, 3], [-4, 5, -6]]")
        self.check("i16[,]", "a.bin:3x2", "[[1, -2], [3, -4], [5, -6]]")
        self.check("f32[]", self.write("empty.bin", b""), "[]")
        self.check("f64", self.write("one.bin", struct.pack("<d", 2.5)), "2.5")
        self.kvm(self.echo("i16[,]"), "x=bin:-:2x3", "-o", "x=b.bin", feed=data)
        self.assertEqual(Path("b.bin").read_bytes(), data)

    def test_a_file_of_another_kind_is_not_read_as_raw_values(self):
        np.save("a.npy", np.float32([1, 2, 3]))
        np.savez("a.npz", a=np.float32([1, 2, 3]))
        saved = Path("a.npy").read_bytes()
        for name in "saved.bin", "saved.dat":
            self.check("f32[]", self.write(name, saved), "[1.0, 2.0, 3.0]")
        self.check("u8[]", "bin:saved.bin", str(list(saved)))
        self.refused(self.echo("f32[,]"), "x=saved.bin:5x7", says=["it is a .npy file", "npy:FILE"])
        for content, extension, kind in [
            (Path("a.npz").read_bytes(), "npz", ".npz"),
            (b"1.5,2\n3,4.5\n", "csv", "text, such as CSV"),
            (b"\xff\xd8\xff\xe0\0\0\0\0", "jpg", "a JPEG picture"),
        ]:
            for name in "b." + extension, "./b." + extension, "b.npy", "b.png", "b.bin":
                with self.subTest(kind, name=name):
                    said = self.refused(self.echo("f32[]"), "x=" + self.write(name, content), says=kind).err
                    self.assertEqual("bin:" in said.splitlines()[1], name == "b.bin")
        self.refused(self.echo("u8[]"), "x=" + self.write("b.bin", plain_png.encode([[1]])), says="a PNG picture")
        self.check("u8[]", self.write("b.bin", b"1,2,3,4\n"), str(list(b"1,2,3,4\n")))

    def test_raw_files_of_the_wrong_length(self):
        self.write("a.bin", bytes(12))
        self.refused(self.echo("f64[]"), "x=a.bin", says="12 bytes are not a whole number of the 8-byte")
        self.refused(self.echo("u8[,]"), "x=a.bin", says="data.bin:4x5")
        self.refused(self.echo("u8[,]"), "x=a.bin:3x5", says=["has 12 bytes", "takes 15"])


if __name__ == "__main__":
    unittest.main()
