"""Holds the model to the processor's own arithmetic and to the figures that the language states."""

import math
import operator
import random
import struct
import unittest

from .model import group, scalar
from .model.edges import many_edges
from .model.text import show
from .model.types import BF16, F16, F32, F64, I32, U32, U64


class ModelTest(unittest.TestCase):
    def test_f64_arithmetic_is_the_processors(self):
        rng = random.Random(1)
        values = [*many_edges(F64), *(F64.from_bits(rng.getrandbits(64)) for _ in range(50))]
        for a in values:
            if a >= 0:
                self.assertEqual(repr(scalar.evaluate("sqrt", F64, [a])), repr(math.sqrt(a)))
            for b in filter(None, rng.sample(values, 20)):
                for op, native in (("add", operator.add), ("mul", operator.mul), ("div", operator.truediv)):
                    self.assertEqual(repr(scalar.evaluate(op, F64, [a, b])), repr(native(a, b)), (op, a, b))

    def test_narrowing_is_the_processors(self):
        rng = random.Random(2)
        for type_, layout in ((F16, "e"), (F32, "f")):
            for _ in range(2000):
                exponent = rng.randrange(-type_.max_exponent - type_.precision, type_.max_exponent)
                value = math.ldexp(rng.getrandbits(type_.precision + 2), exponent - type_.precision - 2)
                self.assertEqual(type_.narrow(value), struct.unpack(layout, struct.pack(layout, value))[0])
        self.assertEqual([F16.narrow(65519.0), F16.narrow(65520.0), BF16.narrow(257.0)], [65504.0, math.inf, 256.0])

    def test_integers(self):
        results = [scalar.evaluate(op, I32, [-7, 2]) for op in ("div", "rem", "mod", "shr", "mulhi", "rotl")]
        self.assertEqual(results, [-3, -1, 1, -2, -1, -25])
        self.assertEqual(scalar.evaluate("div", I32, [I32.lowest, -1]), I32.lowest)
        self.assertEqual([scalar.convert(F32, U32, x) for x in (-1.0, math.nan, 1e20)], [0, 0, U32.highest])
        self.assertEqual(scalar.convert(I32, U64, -1), U64.highest)

    def test_random_numbers(self):
        state = scalar.rand_seed(1, 2)
        first, after = scalar.rand_u32(state)
        self.assertEqual((state, first, scalar.rand_u32(after)[0]), (0xB3703AD894507022, 1778173441, 3142048548))

    def test_shortest_digits(self):
        shown = [show(F32, F32.narrow(x)) for x in (0.1, 1e16, F32.largest, F32.tiniest, 2.0**-96)]
        self.assertEqual(shown, ["0.1", "1e+16", "3.4028235e+38", "1e-45", "1.2621775e-29"])

    def test_tree_skips_inactive_lanes(self):
        big = 2.0**24
        sums = group.scan(F32, {0: (big,), 2: (1.0,), 3: (1.0,), 17: (2.0,)})
        self.assertEqual(sums, {0: (big,), 2: (big,), 3: (big + 2,), 17: (big + 4,)})
