""".npy files in and out, with NumPy as the independent reader and writer."""

import io
import struct
import unittest
from pathlib import Path

import numpy as np
from harness import Case

DTYPES = {"i8": "i1", "u8": "u1", "i16": "i2", "u16": "u2", "i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8",
          "f16": "f2", "f32": "f4", "f64": "f8"}  # fmt: skip


def saved(values, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(values), version)
    return stream.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


class Npy(Case):
    def through(self, type_name, values, says=None):
        self.write("in.npy", values if isinstance(values, bytes) else saved(values))
        self.assertEqual(self.kvm(self.echo(type_name), "x=in.npy", "-o", "x=out.npy", says=says).out, "")
        return np.load("out.npy")

    def rejects(self, type_name, values, says):
        with self.subTest(type=type_name, says=says):
            self.write("in.npy", values if isinstance(values, bytes) else saved(values))
            self.refused(self.echo(type_name), "x=in.npy", "-o", "x=new.npy", says=["x=in.npy: ", *says])

    def assert_same(self, actual, expected):
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        self.assertEqual(actual.tobytes(), expected.tobytes())

    def test_every_type_keeps_its_bits_in_any_layout(self):
        noise = np.random.default_rng(1).bytes(24 * 8)
        for name, code in DTYPES.items():
            values = np.frombuffer(noise, "<" + code, 24).reshape(2, 3, 4)
            swapped = values.byteswap().view(">" + code)
            for stored in values, swapped, np.asfortranarray(values), np.asfortranarray(swapped):
                with self.subTest(name, dtype=stored.dtype.str, fortran=np.isfortran(stored)):
                    self.assert_same(self.through(name + "[,,]", stored), values)

    def test_versions_and_header_spellings(self):
        values = np.arange(6, dtype="i4").reshape(2, 3)
        for content in (
            *(saved(values, (major, 0)) for major in (1, 2, 3)),
            with_header('{"shape":(2,3,),"fortran_order":False,"descr":"=i4"}', values.tobytes()),
            with_header("{'descr': '<i4', 'fortran_order': False, 'shape': (2L, 3L), }\n", values.tobytes()),
        ):
            self.assert_same(self.through("i32[,]", content), values)

    def test_vectors_scalars_and_empty_arrays(self):
        values = np.arange(2 * 3 * 4 * 5 * 3, dtype="f4").reshape(2, 3, 4, 5, 3)
        self.assert_same(self.through("f32x3[,,,]", np.asfortranarray(values)), values)
        for type_name, values in {
            "f64": np.array(2.5),
            "bool": np.array(True),
            "i32x2": np.array([1, 2], "i4"),
            "u8[,]": np.zeros((3, 0), "u1"),
        }.items():
            self.assert_same(self.through(type_name, values), values)

    def test_types_convert_where_no_value_changes(self):
        for source in *DTYPES.values(), "?":
            values = np.array([0, 1, 100]).astype(source)
            for name in "i8", "u64", "f16", "f64":
                with self.subTest(source=source, target=name):
                    self.assert_same(self.through(name + "[]", values), values.astype(DTYPES[name]))
        for name, values in {
            "i32": np.array([-(2**31), 2**31 - 1]),
            "u64": np.array([2.0**64 - 2048]),
            "i64": np.array([2**63 - 1], "u8"),
            "f32": np.array([2**24, -(2**62)]),
        }.items():
            self.assert_same(self.through(name + "[]", values), values.astype(DTYPES[name]))

    def test_every_half_widens_and_narrows(self):
        halves = np.arange(1 << 16, dtype="u2").view("f2")
        np.testing.assert_array_equal(self.through("f32[]", halves), halves.astype("f4"))
        halves = halves[~np.isnan(halves)]
        self.assert_same(self.through("f16[]", halves.astype("f4")), halves)

    def test_bf16_travels_as_f32_or_as_opaque_pairs_of_bytes(self):
        bits = np.arange(1 << 16, dtype="u2")
        floats = (bits.astype("u4") << 16).view("f4")
        self.assert_same(self.through("bf16[]", bits.view("V2")), floats)
        floats = floats[~np.isnan(floats)]
        self.assert_same(self.through("bf16[]", floats), floats)

    def test_f64_rounds_to_f32_with_a_notice(self):
        values = np.array([0.1, 0.5, 1e-60, -np.inf])
        result = self.through("f32[]", values, says=["note: x=in.npy", "f64 to f32", "2 of 4"])
        self.assert_same(result, values.astype("f4"))

    def test_a_value_that_would_change_is_refused(self):
        self.rejects("i32[,]", np.array([[1, 2], [3.5, 4]], "f4"), ["f32 to i32", "3.5 at [1, 0]"])
        self.rejects("i32[]", np.array([2**31]), ["i64 to i32", "2147483648"])
        self.rejects("u8[]", np.array([-1], "i1"), ["i8 to u8"])
        self.rejects("i64[]", np.array([2.0**63]), ["f64 to i64"])
        self.rejects("i32[]", np.array([np.nan]), ["f64 to i32", "nan"])
        self.rejects("f32[]", np.array([2**24 + 1], ">i4"), ["i32 to f32", "16777217"])
        self.rejects("f64[]", np.array([2**53 + 1]), ["i64 to f64"])
        self.rejects("f32[]", np.array([1e39]), ["f64 to f32", "1e+39"])
        self.rejects("f16[]", np.array([65536], "f4"), ["f32 to f16"])
        self.rejects("bf16[]", np.array([257], "f4"), ["f32 to bf16"])

    def test_types_that_never_convert(self):
        self.rejects("f32[]", np.zeros(2, "c8"), ["'<c8' to f32"])
        self.rejects("f32[]", np.array(["a"]), ["'<U1' to f32"])
        self.rejects("f32[]", np.array([None]), ["'|O' to f32"])
        self.rejects("f32[]", np.zeros(2, "V2"), ["'|V2' to f32"])
        self.rejects("f32[]", np.zeros(2, "f4,i4"), ["structured"])

    def test_wrong_ranks(self):
        self.rejects("f32[]", np.zeros((4, 5), "f4"), ["(4, 5)", "f32[] needs 1 axis"])
        self.rejects("f32[,]", np.zeros(4, "f4"), ["(4,)", "f32[,] needs 2 axes"])
        self.rejects("f32x3[]", np.zeros((5, 4), "f4"), ["(5, 4)", "the last of length 3"])
        self.rejects("f32[]", np.zeros((1,) * 6, "f4"), ["more than 5 axes"])

    def test_wrong_lengths(self):
        good = saved(np.arange(4, dtype="f4"))
        self.rejects("f32[]", good[:-1], ["cut short", "takes 16 bytes, and it has 15"])
        self.rejects("f32[]", good + b"\0", ["too long"])
        self.rejects("f32[]", b"", ["empty"])
        for length in range(1, len(good), 7):
            self.rejects("f32[]", good[:length], ["cut short" if length >= 6 else "not a .npy"])
        header = "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d)}"
        self.rejects("f32[,]", with_header(header % (2**31, 2**31)), ["cut short"])
        self.rejects("f32[,]", with_header(header % (2**32, 0)), ["4294967295"])

    def test_malformed_files(self):
        good = saved(np.arange(4, dtype="f4"))
        self.rejects("f32[]", b"1,2,3\n", ["not a .npy file"])
        self.rejects("f32[]", good[:6] + b"\4" + good[7:], ["version is 4.0"])
        np.savez("many.npz", a=np.zeros(1))
        self.rejects("f32[]", Path("many.npz").read_bytes(), [".npz"])
        for header in (
            "{}",
            "{'descr': '<f4', 'shape': (0,)}",
            "{'descr': '<f4', 'fortran_order': 0, 'shape': (0,)}",
            "{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}",
            "{'descr': '<f4', 'fortran_order': False, 'shape': (0 0)}",
            "{'descr': '<f4', 'fortran_order': False, 'shape': (18446744073709551616,)}",
            "{'descr': '<f4', 'fortran_order': False, 'shape': (0,), 'shape': (0,)}",
            "{'descr': '<f4', 'fortran_order': False, 'shape': (0,)} and more",
            "{'descr': '<f4",
        ):
            self.rejects("f32[]", with_header(header), ["malformed"])

    def test_other_names_and_pipes(self):
        content = saved(np.arange(3, dtype="i4"))
        self.echo("i32[]")
        for name in "A.NPY", "plain":
            self.write(name, content)
        for text in "A.NPY", "npy:plain", "./plain", "-", "/dev/stdin":
            self.assertEqual(self.kvm("echo.kasm", "x=" + text, feed=content).out, "x = [0, 1, 2]\n")
        large = np.arange(100000, dtype="i4")
        result = self.kvm("echo.kasm", "x=-", "-o", "x=-", feed=saved(large))
        self.assert_same(np.load(io.BytesIO(result.raw)), large)


if __name__ == "__main__":
    unittest.main()
