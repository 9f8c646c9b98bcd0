"""Each program in examples/, against NumPy or arithmetic."""

import itertools
import re
import shlex
import shutil
import unittest
from pathlib import Path

import models
import numpy as np
from harness import ROOT
from programs import DEVICE, EXAMPLES, FULL_SIZE, ProgramCase

INTERPRETED = DEVICE == "cpu:interp"


class Smoke(ProgramCase):
    PROGRAM = EXAMPLES / "smoke.kasm"

    def test_the_picture(self):
        size, steps = (110, 100) if FULL_SIZE else (12, 3)
        y, x = (np.indices((size, size)) + 0.5) / size
        spin = 3 * np.exp(-20 * ((x - 0.5) ** 2 + (y - 0.5) ** 2))
        velocity = np.stack([(0.5 - y) * spin, (x - 0.5) * spin], axis=-1)
        expected = models.smoke_after(velocity, (np.floor(x * 6) + np.floor(y * 6)) % 2, steps)
        self.kvm(self.PROGRAM, f"size={size}", f"steps={steps}", "-o", "picture=smoke.png")
        self.environment["KVM_DEVICE"] = "cpu:interp"
        pixels = self.compute(self.echo("u8[,]"), "x=smoke.png", saves="x")
        np.testing.assert_allclose(pixels, 255 * expected, atol=0.51)

    def test_the_gradient_against_finite_differences(self):
        """Some speeds are past the limit of a cell a step, and the grid is not square."""
        shape, steps = ((23, 37), 12) if FULL_SIZE else ((6, 9), 3)
        velocity = self.random.uniform(-1.2, 1.2, (*shape, 2)).astype(np.float32)
        smoke, target = self.random.random((2, *shape), np.float32)

        def model_loss(start):
            return np.sum((models.smoke_after(start, smoke, steps) - target) ** 2)

        def differentiate():
            given = {"velocity": velocity, "smoke": smoke, "target": target, "steps": steps}
            return self.compute(self.PROGRAM, "--entry=miss", "--grad=velocity", saves="picture loss d_velocity", **given)

        picture, loss, gradient = differentiate()
        np.testing.assert_allclose(picture, models.smoke_after(velocity, smoke, steps), atol=1e-5)
        np.testing.assert_allclose(loss, model_loss(velocity), rtol=1e-5)
        directions = list(self.random.normal(size=(4, *velocity.shape)))
        for cell in itertools.product((0, 3, -1), (0, 4, -1), (0, 1)):
            directions.append(np.zeros(velocity.shape))
            directions[-1][cell] = 1
        for direction in directions:
            step = 1e-7 * direction
            slope = (model_loss(velocity + step) - model_loss(velocity - step)) / 2e-7
            np.testing.assert_allclose(np.sum(gradient * direction), slope, rtol=1e-3, atol=1e-4)
        self.environment.update(KVM_DEVICE="cpu:interp", KVM_CPU_ISA="generic")
        self.assert_same_bits(differentiate()[2], gradient)


class Particles(ProgramCase):
    SIDE = 64 if FULL_SIZE else 8
    PROGRAM = EXAMPLES / "particles.kasm", f"-DSIDE={SIDE}"

    def test_every_array(self):
        for particles, added, steps in (20000 if FULL_SIZE else 500, 70, 4), (0, 1, 2), (0, 0, 1):
            given = {"particles": particles, "added": added, "steps": steps}
            saves = "ids places kinds cells starts"
            *actual, starts = self.compute(*self.PROGRAM, "--entry=simulate", saves=saves, **given)
            expected = models.particles_after(particles, added, steps, self.SIDE)
            for ours, theirs in zip(actual, expected, strict=True):
                self.assert_same_bits(ours, theirs)
            np.testing.assert_array_equal(starts, np.searchsorted(expected[3], np.arange(self.SIDE**3 + 1)))

    def test_the_report(self):
        particles, added, steps = (1_000_000, 10000, 2 if INTERPRETED else 10) if FULL_SIZE else (500, 70, 3)
        expected = models.particles_after(particles, added, steps, self.SIDE)
        removed = particles + added * steps - len(expected[0])
        empty = self.SIDE**3 - np.count_nonzero(np.bincount(expected[3]))
        self.assertTrue(removed > 0 and empty > 0)
        line = models.particles_line(*expected)
        self.assertEqual(
            self.run_program(*self.PROGRAM, particles=particles, added=added, steps=steps).out,
            f"{line}\n{removed} have left the box; {empty} of {self.SIDE**3} cells are empty\n"
            f"rebuilt without a push: checksum {line[-16:]}\n",
        )

    def test_the_picture(self):
        picture = self.compute(*self.PROGRAM, "--entry=view", saves="picture", particles=500, added=70, steps=1, size=16)
        _, places, kinds, _ = models.particles_after(500, 70, 1)
        expected = np.histogramdd([1 - places[:, 2], places[:, 0], kinds], (16, 16, 3), ((0, 1), (0, 1), (0, 3)))[0]
        np.testing.assert_array_equal(picture * 32, expected)


class MaterialPoints(ProgramCase):
    """Particles start beside the walls, and move every way."""

    def test_fluid(self):
        cells, count, steps = (128, 2000, 20) if FULL_SIZE else (32, 70, 3)
        x = (self.random.uniform(2, 12, (count, 2)) / cells).astype(np.float32)
        v = self.random.normal(size=(count, 2)).astype(np.float32)
        words = EXAMPLES / "mpm.kasm", f"-DN={cells}", "--entry=simulate"
        actual = self.compute(*words, saves="x v", x=x, v=v, steps=steps)
        for got, expected in zip(actual, models.fluid(x.astype(float), v.astype(float), steps, cells), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-4)

    def test_jelly(self):
        cells, count, steps = (16, 500, 10) if FULL_SIZE else (8, 40, 2)
        x = (self.random.uniform(2, cells - 2, (count, 3)) / cells).astype(np.float32)
        v = self.random.normal(size=(count, 3)).astype(np.float32)
        deformation = (np.eye(3) + self.random.normal(0, 0.2, (count, 3, 3))).astype(np.float32)
        deformation[0] = np.diag([1.5, 1, -0.5])
        words = EXAMPLES / "elastic.kasm", f"-DN={cells}", "--entry=simulate", f"C=zeros:{count}"
        got_x, got_v, _, got_f = self.compute(*words, saves="x v C F", x=x, v=v, F=deformation, steps=steps)
        expected = models.jelly(x.astype(float), v.astype(float), deformation.astype(float), steps, cells)
        for got, wanted in zip((got_x, got_v, got_f), expected, strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-4)


class SmallPrograms(ProgramCase):
    def test_walk(self):
        """The chance of a return within 100 steps is 0.311938."""
        walkers = 1_000_000 if FULL_SIZE else 2000
        share = float(self.run_program(EXAMPLES / "walk.kasm", walkers=walkers, steps=100).out)
        self.assertAlmostEqual(share, 0.311938, delta=4 * (0.312 * 0.688 / walkers) ** 0.5)

    def test_saxpy(self):
        x, y = self.random.integers(-99, 99, (2, 300)).astype(np.float32)
        actual = self.compute(EXAMPLES / "saxpy.kasm", "--threads=300", saves="y", a=2.5, x=x, y=y)
        np.testing.assert_array_equal(actual, 2.5 * x + y)

    def test_matmul(self):
        rows, inner, columns = (130, 257, 95) if FULL_SIZE else (17, 33, 5)
        a, b = (self.random.integers(-9, 10, shape).astype(np.float32) for shape in ((rows, inner), (inner, columns)))
        np.testing.assert_array_equal(self.compute(EXAMPLES / "matmul.kasm", saves="c", a=a, b=b), a @ b)

    def test_shared_vectors(self):
        bodies = self.random.normal(size=(150 if FULL_SIZE else 70, 3)).astype(np.float32)
        result = self.run_program(EXAMPLES / "shared_vectors.kasm", saves=["pulls"], bodies=bodies)
        gaps = bodies[None].astype(float) - bodies[:, None]
        expected = np.sum(gaps / (np.sum(gaps**2, axis=2, keepdims=True) + 0.01) ** 1.5, axis=1)
        np.testing.assert_allclose(result.arrays[0], expected, atol=1e-4)
        firsts = range(0, len(bodies), 64)
        self.assertEqual(result.out, "".join(f"the tile from body {k} starts at z = {bodies[k, 2]!s}\n" for k in firsts))

    def test_edges(self):
        def convolve(picture, down, across):
            padded = np.pad(picture, [(1, 1), (1, 1), (0, 0)], "edge")
            return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1)) @ across @ down

        picture = self.random.random((61, 83, 3) if FULL_SIZE else (9, 35, 3), np.float32)
        smooth, difference = np.array([1, 2, 1]) / 4, np.array([-1, 0, 1])
        blurred = convolve(picture, smooth, smooth)
        expected = np.hypot(convolve(blurred, smooth, difference), convolve(blurred, difference, smooth))
        actual = self.compute(EXAMPLES / "edges.kasm", saves="edges", picture=picture)
        np.testing.assert_allclose(actual, expected, atol=1e-6)

    def test_warps(self):
        def mask(lanes):
            return f"{sum(1 << lane for lane in lanes):08x}"

        squares, odd, sevens = [lane**2 for lane in range(32)], range(1, 32, 2), range(0, 1000, 7)
        expected = [
            f"lane < 4: all false, any true, ballot {mask(range(4))}",
            "unique: warp true, lane false",
            f"lanes that match lane 0 mod 3: {mask(range(0, 32, 3))}",
            *(
                f"lane {k}: shfl 70, up {10 * max(k - 1, 0)}, down {10 * min(k + 1, 31)}, xor {10 * (k ^ 16)}"
                for k in (0, 31)
            ),
            f"squares: add {sum(squares)}, min 0, max {max(squares)}, scan at lane 4 {sum(squares[:5])}",
            f"odd lanes: active {mask(odd)}, add {sum(odd)}",
            "after sync, lane 0 reads 31",
            f"kept {len(sevens)} multiples of 7, which add up to {sum(sevens)}",
        ]
        self.assertEqual(self.kvm(EXAMPLES / "warps.kasm").out.splitlines(), expected)


class Pages(ProgramCase):
    def test_each_mistake_gets_the_error_that_its_page_shows(self):
        shutil.copytree(EXAMPLES / "mistakes", ".", dirs_exist_ok=True)
        page = Path("README.md").read_text()
        sessions = re.findall(r"Exit status (\d)\.\n\n```console\n\$ kvm (.*?)\n(.*?)```", page, re.DOTALL)
        self.assertCountEqual([command.split()[0] for _, command, _ in sessions], map(str, Path().glob("*.kasm")))
        for status, command, shown in sessions:
            said = self.refused(*command.split(), status=int(status), says="").err
            if "--timeout" in command and not INTERPRETED:  # a busy machine may still be compiling
                self.assertIn("timed out after 1 s", said)
            else:
                self.assertEqual(said, shown)

    @unittest.skipUnless(INTERPRETED, "it does not depend on the device")
    def test_the_index_names_every_example(self):
        index = (EXAMPLES / "README.md").read_text()
        for path in [*EXAMPLES.glob("*.kasm"), *filter(Path.is_dir, EXAMPLES.iterdir())]:
            self.assertIn(f"]({path.name}", index)
        for link in re.findall(r"\]\(([^)#]+)", index):
            self.assertTrue((EXAMPLES / link).exists(), link)

    @unittest.skipUnless(DEVICE == "cpu:native", "the others would take long")
    def test_the_pictures_are_what_the_index_says_makes_them(self):
        """python/test_pictures.py runs the commands that start with `python3`."""
        index = (EXAMPLES / "README.md").read_text()
        names = re.findall(r"^(?:kvm|python3) .*\.\./docs/pictures/(\S+)$", index, re.MULTILINE)
        self.assertCountEqual(names, [path.name for path in (ROOT / "docs/pictures").iterdir()])
        commands = re.findall(r"^kvm (.*\.\./docs/pictures/(\S+))$", index, re.MULTILINE)
        shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
        for command, name in commands:
            self.kvm(*shlex.split(command.replace("../docs/pictures/", "")), says="")
            made, kept = (
                self.compute(self.echo("u8[,,]"), saves="x", x=path) for path in (name, ROOT / "docs/pictures" / name)
            )
            np.testing.assert_array_equal(made, kept, name)


if __name__ == "__main__":
    unittest.main()
