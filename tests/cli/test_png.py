"""Pictures in and out."""

import itertools
import unittest
import zlib
from pathlib import Path

import numpy as np
import plain_png
from harness import Case
from plain_png import chunk, encode


def noise(channels, depth):
    return np.random.default_rng(channels).integers(0, 1 << depth, (9, 11, channels))


def picture_type(scalar, channels):
    return f"{scalar}[,]" if channels == 1 else f"{scalar}x{channels}[,]"


class Png(Case):
    def read(self, type_name, content):
        self.kvm(self.echo(type_name), "x=" + self.write("in.png", content), "-o", "x=out.npy")
        return np.atleast_3d(np.load("out.npy"))

    def written(self, type_name, values, prefix="", says=None):
        np.save("in.npy", values)
        self.kvm(self.echo(type_name), "x=in.npy", "-o", f"x={prefix}out.png", says=says)
        return plain_png.decode(Path("out.png").read_bytes())

    def rejects(self, type_name, content, says):
        self.refused(self.echo(type_name), "x=" + self.write("in.png", content), says=["x=in.png: ", says])

    def test_reading_every_kind(self):
        for channels, depth, interlaced in itertools.product((1, 2, 3, 4), (8, 16), (False, True)):
            with self.subTest(channels=channels, depth=depth, interlaced=interlaced):
                samples = noise(channels, depth)
                content = encode(samples, depth, interlaced)
                np.testing.assert_array_equal(self.read(picture_type(f"u{depth}", channels), content), samples)
                np.testing.assert_array_equal(self.read("i32[,,]", content), samples)

    def test_floats_are_fractions(self):
        for depth, (name, dtype) in itertools.product((8, 16), {"f16": "f2", "f32": "f4", "f64": "f8"}.items()):
            with self.subTest(depth=depth, type=name):
                samples = np.arange(1 << depth).reshape(16, -1, 1)
                expected = (samples / ((1 << depth) - 1)).astype(dtype)
                np.testing.assert_array_equal(self.read(name + "[,]", encode(samples, depth)), expected)

    def test_shallow_grey_is_scaled_to_8_bits(self):
        for depth in 1, 2, 4:
            samples = noise(1, depth)
            expected = samples * 255 // ((1 << depth) - 1)
            np.testing.assert_array_equal(self.read("u8[,]", encode(samples, depth)), expected)

    def test_palettes_and_transparent_colours(self):
        colours = np.array([[1, 2, 3, 0], [40, 50, 60, 128], [7, 8, 9, 255], [255, 0, 255, 255]], "u1")
        indices = noise(1, 2)
        expected = colours[indices[..., 0]]
        palette = chunk(b"PLTE", colours[:, :3].tobytes())
        content = encode(indices, 2, colour_type=plain_png.PALETTE, chunks=palette)
        np.testing.assert_array_equal(self.read("u8[,,]", content), expected[..., :3])
        content = encode(indices, 8, True, plain_png.PALETTE, palette + chunk(b"tRNS", bytes([0, 128])))
        np.testing.assert_array_equal(self.read("u8[,,]", content), expected)
        content = encode([[5, 6]], chunks=chunk(b"tRNS", bytes([0, 6])))
        self.assertEqual(self.read("u8x2[,]", content).tolist(), [[[5, 255], [6, 0]]])

    def test_gamma_changes_nothing(self):
        content = encode([[100]], chunks=chunk(b"gAMA", (100000).to_bytes(4, "big")))
        self.assertEqual(self.read("u8[,]", content).tolist(), [[[100]]])

    def test_channels_change_only_without_loss(self):
        self.assertEqual(self.read("u8x4[,]", encode([[7]])).tolist(), [[[7, 7, 7, 255]]])
        self.assertEqual(self.read("u16x4[,]", encode([[[1, 2, 3]]], 16)).tolist(), [[[1, 2, 3, 65535]]])
        self.assertEqual(self.read("u8x3[,]", encode([[[1, 2, 3, 255]]])).tolist(), [[[1, 2, 3]]])
        self.assertEqual(self.read("u8x2[,]", encode([[[4, 4, 4, 9]]])).tolist(), [[[4, 9]]])
        self.rejects("u8[,]", encode([[[4, 4, 5]]]), "lose its colour")
        self.rejects("f32x3[,]", encode([[[1, 2, 3, 254]]]), "lose its transparency")
        self.rejects("u8[,]", encode([[256]], 16), "u16 to u8")
        self.rejects("u8[]", encode([[1]]), "u8[] cannot be a picture")

    def test_writing_every_kind(self):
        for channels, depth in itertools.product((1, 2, 3, 4), (8, 16)):
            samples = noise(channels, depth)
            for type_name, values in {
                picture_type(f"u{depth}", channels): samples.squeeze(),
                f"u{depth}[,,]": samples,
            }.items():
                with self.subTest(type_name, channels=channels):
                    result = self.written(type_name, values)
                    self.assertEqual(result.itemsize * 8, depth)
                    np.testing.assert_array_equal(result, samples)

    def test_a_picture_that_is_saved_again_is_the_same_picture(self):
        for scalar, depth in itertools.product(("u16", "i32", "u32", "f32", "f64"), (8, 16)):
            with self.subTest(scalar, depth=depth):
                samples = noise(1, depth)
                self.write("in.png", encode(samples, depth))
                self.write("p.kasm", f"host main(x: inout {scalar}[,]) -> (y: {scalar}[,])\nreturn x\nend\n")
                self.kvm("p.kasm", "x=in.png", "-ox=x.png", "-oy=y.png")
                for name in "x.png", "y.png":
                    result = plain_png.decode(Path(name).read_bytes())
                    self.assertEqual(result.itemsize * 8, depth)
                    np.testing.assert_array_equal(result, samples)

    def test_the_depth_grows_with_the_values_and_can_be_stated(self):
        self.write("p.kasm", "host main(x: inout u16[,])\nstore x[0, 0], 256\nend\n")
        self.kvm("p.kasm", "x=" + self.write("in.png", encode([[1, 2]])), "-ox=x.png")
        self.assertEqual(plain_png.decode(Path("x.png").read_bytes()).ravel().tolist(), [256, 2])
        self.kvm(self.echo("f32[,]"), "x=" + self.write("in.png", encode([[257, 65535]], 16)), "-ox=png8:x.png")
        self.assertEqual(plain_png.decode(Path("x.png").read_bytes()).ravel().tolist(), [1, 255])

    def test_integers_take_no_depth_from_a_picture_read_as_floats(self):
        for type_name, depth, written in ("i32", 16, 8), ("u16", 8, 16):
            self.write("p.kasm", f"host main(x: in f32[,], y: out {type_name}[,])\nstore y[0, 0], 255\nend\n")
            self.kvm("p.kasm", "x=" + self.write("in.png", encode([[1, 2]], depth)), "y=zeros:1x2", "-oy=y.png")
            self.assertEqual(plain_png.decode(Path("y.png").read_bytes()).itemsize * 8, written)

    def test_writing_rounds_and_clamps(self):
        floats = np.array([[0, 0.25, 0.5, 1, -1, 2, np.nan, np.inf]], "f4")
        result = self.written("f32[,]", floats, says="clamped 4 of 8")
        self.assertEqual(result.ravel().tolist(), [0, 64, 128, 255, 0, 255, 0, 255])
        self.assertEqual(self.written("f32[,]", floats[:, :4], "png16:").ravel().tolist(), [0, 16384, 32768, 65535])
        result = self.written("i32[,]", [[-5, 200, 300]], says="clamped 2 of 3")
        self.assertEqual(result.ravel().tolist(), [0, 200, 255])

    def test_arrays_that_are_no_picture(self):
        self.refused(self.echo("u8[]"), "x=1", "-o", "x=x.png", says="u8[] cannot be a picture")
        for shape in "2x2x5", "0x2x3":
            self.refused(self.echo("u8[,,]"), "x=zeros:" + shape, "-o", "x=x.png", status=1, says="the shape is")

    def test_damaged_files(self):
        good = encode(noise(1, 8))
        self.rejects("u8[,]", b"", "empty")
        self.rejects("u8[,]", b"GIF89a" + good, "not a PNG file")
        for at in range(8, len(good), 11):
            with self.subTest(at=at):
                self.rejects("u8[,]", good[:at], "cut short")
                self.rejects("u8[,]", good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :], "damaged")
        boast = plain_png.header(2**31 - 1, 2**31 - 1, 8, 0) + chunk(b"IDAT", zlib.compress(bytes(1000)))
        self.rejects("u8[,]", boast, "cut short")

    def test_a_picture_that_compresses_very_well(self):
        self.kvm(self.echo("u8[,]"), "x=zeros:2x2000000", "-o", "x=flat.png")
        self.kvm("echo.kasm", "x=flat.png", "-o", "x=flat.bin")
        self.assertEqual(Path("flat.bin").read_bytes(), bytes(4000000))


if __name__ == "__main__":
    unittest.main()
