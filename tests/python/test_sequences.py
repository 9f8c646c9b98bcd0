"""Loops, comprehensions and comparisons over tuples and lists give what the same function gives in Python."""

import contextlib
import io
import itertools
import unittest

import kvmrt as k
import numpy as np
from test_as_python import run_in_python

Ints = k.Array[k.i32]
OFFSETS = ((0, 1), (1, 0), (-1, 2), (1, -1), (0, 0))
GRID = np.array([[1, 2], [3, 4], [5, 6]], np.int32)
STEPS, j = range(1, 7, 2), 100


class Sequences(unittest.TestCase):
    def check(self, kernel):
        """Each kernel takes four small numbers, and fills `out`."""
        for x in itertools.product((-1, 0, 2), repeat=4):
            ours, pythons = np.zeros((2, 16), np.int32)
            run_in_python(kernel, np.array(x, np.int32), pythons)
            kernel(np.array(x, np.int32), ours, over=1)
            self.assertEqual(ours.tolist(), pythons.tolist(), x)

    def test_what_a_loop_goes_over(self):
        @k.kernel
        def kernel(x: Ints, out: Ints):
            for d in (-1, 1):
                out[0] = out[0] * 3 + x[1 + d]
            for n, (dx, dy) in enumerate(OFFSETS, start=1):
                out[n] = dx * x[0] + dy
            for d, (a, b), step in zip([x[0], 7, x[1], 9], GRID, STEPS):
                out[6] = out[6] * 3 + d * a + b * step
            for a, b in itertools.product(range(2), (x[2], x[3])):
                out[7] = out[7] * 3 + a + b
            for a, b in itertools.product((-1, 1), repeat=2):
                out[8] = out[8] * 3 + a * x[0] + b
            for ij in np.ndindex(GRID.shape):
                out[9] = out[9] * 2 + GRID[ij]
            for a, b in reversed(list(zip(*[(x[0], 1), (2, x[1])]))):
                out[10] = out[10] * 5 + a - b
            for a, b in (k.vec(x[0], x[1]), k.vec(x[2], x[3])):
                out[11] = out[11] * 5 + a - b
            for d in divmod(x[0], 2):
                out[12] = out[12] * 5 + d
            for d in OFFSETS[x[0] + 1]:
                out[13] = out[13] * 5 + d
            for array in (x, out):
                array[3] += 1
            for d in ():
                out[14] = d
            for a in range(2):
                out[15] += a + x[3]

        self.check(kernel)

    def test_items_are_evaluated_first(self):
        @k.kernel
        def kernel(x: Ints, out: Ints):
            a = x[0]
            for d in (a, a + 1, x[1]):
                a += 10
                x[1] = 50
                d *= 2
                out[0] = out[0] * 7 + d
            out[1] = d

        self.check(kernel)

    def test_jumps(self):
        @k.kernel
        def kernel(x: Ints, out: Ints):
            for n in (0, 1, 2, 3):
                if x[n] < 0:
                    continue
                if x[n] > 0:
                    break
                out[0] += n + 1
            else:
                out[1] = 1
            out[2] = n
            for dx, dy in np.ndindex(2, 2):
                if dx == dy:
                    continue
                for m in range(4):
                    if x[m] == dx:
                        break
                else:
                    continue
                out[3] += 1 + dy + m
            for p in (0, 1, 2, 9):
                if p == 2:
                    break
                out[4] += OFFSETS[p][1]
            else:
                out[4] = -1
            while out[5] < 3:
                out[5] += 1
                for q in (x[0], x[1]):
                    if q == out[5]:
                        break
                else:
                    continue
                break
            else:
                out[6] = 1
            for q in (x[2], x[3]):
                if q > 0:
                    return
                out[7] += 1

        self.check(kernel)

    def test_a_variable_that_is_constant_in_some_trips(self):
        @k.kernel
        def kernel(x: Ints, out: Ints):
            for n, d in enumerate((1, x[0], 3, x[1])):
                pair = d, n
                if n < 2 or x[n] > 0:
                    e = 2 * d
                out[n] = e + pair[0] * pair[1]

        self.check(kernel)

    def test_comprehensions_and_reductions(self):
        @k.kernel
        def kernel(x: Ints, out: Ints):
            squares = [x[j] * x[j] for j in range(4)]
            out[0] = squares[x[0] + 1] + j
            out[1] = sum(squares) + sum(x[j] for j in range(4) if x[j] > 0 if j != 1) + sum([], 5)
            out[2] = sum(a * b for a, row in zip(squares, OFFSETS) for b in row)
            out[3], out[4] = min(x[j] - j for j in range(4)), max([x[0], x[1], 1, x[2], x[3]])
            out[5] = any(x[j] for j in range(4)) + 2 * all([x[0], x[1] > 0, True]) + 4 * any([]) + 8 * all(())
            out[6] = all(x[j] > 0 for j in range(4) if x[j] != 0)
            out[7] = any(x[0] < 5 or x[j] > 0 for j in (0, 99))
            rows = [[x[a] * b for b in range(1, 3)] for a in range(3)]
            out[8] = sum(sum(row) for row in rows) + [j * j for j in range(9)][x[1] + 3]
            kept = [0 for _ in range(3)]
            kept[x[2] + 1 if x[2] < 2 else 2] = 4
            out[9] = sum(kept[j] * j for j in range(len(kept))) + max(kept) + min([x[3]])
            a, b = tuple(x[j] + 1 for j in (2, 3))
            out[10] = sum(a for a in (a, b)) * a + sum(STEPS) + sum(range(4))
            out[11] = sum(k.vec(x[j], j) for j in range(4))[0]
            while any(x[j] > out[12] for j in range(4)):
                out[12] += 1

        self.check(kernel)

    def test_comparisons(self):
        @k.kernel
        def kernel(x: Ints, out: Ints):
            p, q = (x[0], x[1]), (x[2], x[3])
            out[0], out[1], out[2], out[3] = p == q, p != q, p < q, p >= q
            out[4], out[5] = p < (x[2], x[3], 0), p == (x[0], x[1], 0)
            out[6] = (0, 0) <= p < q
            out[7] = [p, x[0]] > [q, 0]
            out[8], out[9] = min(p, q, (0, 1))
            out[10], out[11] = max((x[j], j) for j in range(4))
            out[12] = max((1, 9), (2, 0))[1] + 2 * (p in OFFSETS) + 4 * (x[0] not in [2, x[1]])
            row, other = OFFSETS[x[0] + 1], OFFSETS[x[1] + 2]
            out[13] = min(row, other)[1] + 10 * (row < other)
            kept = [x[0], 0]
            kept[1] = x[1]
            out[14] = kept <= [x[2], x[3]]
            out[15] = all(k.vec(x[0], x[1]) < (1, 1)) + int(4 * min((0, 1), (x[0] / 2, 2))[0])

        self.check(kernel)

    def test_funcs_as_items_and_tuples_through_funcs(self):
        @k.func
        def row(n):
            return OFFSETS[n]

        @k.func
        def before(a, b):
            return a < b

        @k.func
        def after(a, b):
            return a > b

        @k.kernel
        def kernel(out: Ints, n: int):
            for slot, test in enumerate((before, after)):
                out[slot] = test(row(n), row(n + 1))

        out = np.zeros(2, np.int32)
        for n in range(4):
            kernel(out, n, over=1)
            self.assertEqual(list(out), [OFFSETS[n] < OFFSETS[n + 1], OFFSETS[n] > OFFSETS[n + 1]])

    def test_effects_happen_as_often_as_in_python(self):
        @k.func
        def count(out, slot):
            out[slot] += 1
            return out[slot]

        @k.kernel
        def kernel(out: Ints):
            out[4] = any(count(out, 0) for _ in range(3))
            out[5] = any([count(out, 1) for _ in range(3)])  # noqa: C419
            for a, b in itertools.product([count(out, 2)], range(3)):
                out[6] += a + b
            out[7] = sum(count(out, 3) * j for j in range(4) if out[0] != j)

        out = np.zeros(8, np.int32)
        kernel(out, over=1)
        self.assertEqual(list(out), [1, 3, 1, 3, 1, 1, 6, 13])

    def test_a_captured_list_is_never_stale(self):
        weights = [0.1, 0.7]

        @k.kernel
        def kernel(out: k.Array[k.f64]):
            for w in weights:
                out[0] = out[0] * w + sum(weights)

        for _ in range(2):
            ours, pythons = np.ones((2, 1))
            kernel(ours, over=1)
            run_in_python(kernel, pythons)
            self.assertEqual(ours, pythons)
            weights.append(0.3)

    def test_a_sum_of_nothing_is_its_start(self):
        @k.kernel
        def kernel(x: k.Array[k.f32]):
            x[0] = sum((x[j] for j in (1, 2) if x[j] > 0), x[0])

        x = np.array([-0.0, -1, -2], np.float32)
        kernel(x, over=1)
        self.assertEqual(str(x[0]), "-0.0")

    def test_gradient(self):
        @k.kernel
        def kernel(x: k.Array[k.f32], y: k.Array[k.f32]):
            for j, w in enumerate((2, 3, 5)):
                if x[j] < 0:
                    break
                y[0] += w * x[j]
            y[0] += sum(x[j] * x[j] for j in range(3)) + min((x[j], j) for j in range(3))[0]

        x, y = k.array(np.array([1, -2, 4], np.float32)), k.zeros(1)
        with k.Tape() as tape:
            kernel(x, y, over=1)
        self.assertEqual(tape.gradient(y, x).numpy().tolist(), [2 + 2, -4 + 1, 8])

    def test_a_list_prints_as_a_list(self):
        @k.kernel
        def kernel(n: int):
            print([(n, j) for j in range(2)])

        with contextlib.redirect_stdout(io.StringIO()) as text:
            kernel(5, over=1)
            k.sync()
        self.assertEqual(text.getvalue(), "[(5, 0), (5, 1)]\n")


if __name__ == "__main__":
    unittest.main()
