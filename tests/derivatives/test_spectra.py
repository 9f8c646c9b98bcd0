"""`svd` and `eigen` at and near equal values, against central differences."""

import unittest

import kvmrt as k
import numpy as np

RANDOM = np.random.default_rng(1)
HEAD = """include "std/linalg.kasm"
func compose(u, s, v)
    for i in 0, len(u)
        u[i] *= s
    end
    return u @ v.T
end
kernel k(x: in M[], other: inout M[], y: inout M[], trips: u32)
m = x[gid.x]
"""
GAPS = [0, 1e-15, 1e-13, 1e-11, 1e-9, 3e-8, 1e-7, 1e-5, 3e-4, 3e-3, 0.1]
SVD = "u, s, v = svd(m)\n"
HENCKY = SVD + "e = log(s)\ny[gid.x] = compose(u, 2 * e + 3 * dot(e, 0 * s + 1), u)"
PLASTIC = (
    SVD
    + """if gid.x < 1000
    t = clamp(s, 0.5, 1.4)
    other[gid.x][0, 0] *= dot(t, s)
    m = compose(u, t, v)
    other[gid.x] += m
end
a, b, c = svd(m)
y[gid.x] = compose(a, log(b), a) + (m - u @ v.T) @ m.T * other[gid.x][0, 0]"""
)


def rotation(n):
    q = np.linalg.qr(RANDOM.normal(size=(n, n)))[0]
    q[:, 0] *= np.linalg.det(q)
    return q


def matrices(spectra, symmetric=False):
    """Each spectrum with its first value moved by each gap, along the axes and turned."""
    made = []
    for values in spectra:
        for gap in GAPS:
            m = np.diag(values + gap * np.eye(len(values))[0])
            u = rotation(len(m))
            made += [m, u @ m @ (u if symmetric else rotation(len(m))).T]
    return np.array(made)


def build(body, n, scalar="f64"):
    return k.assemble((HEAD + body + "\nend").replace("M[]", f"{scalar}x{n}x{n}[]")).k


def run(kernel, x, seed=None):
    """Each thread's result; or with a seed, its gradient."""
    arrays = [k.array(a) for a in (x, np.ones_like(x), np.zeros_like(x))]
    with k.Tape() as tape:
        kernel(*arrays, 2, threads=len(x))
    if seed is None:
        return arrays[1].numpy() + arrays[2].numpy()
    return tape.gradient([(arrays[1], seed), (arrays[2], seed)], arrays[0]).numpy()


class CloseValues(unittest.TestCase):
    SPECTRA = ([1, 1], [1.5, 1.5]), ([1, 1, 1], [1.5, 1.5, 0.7], [0.7, 0.7, 1.5])

    def check(self, body, x, step=1e-5):
        kernel = build(body, x.shape[1])
        # With the second seed, the values' own adjoints show nothing of what is missing.
        for seed in RANDOM.normal(size=x.shape), 0 * x + 1 - np.eye(x.shape[1]):
            along = RANDOM.normal(size=x.shape)
            change = run(kernel, x + step * along) - run(kernel, x - step * along)
            found = (run(kernel, x, seed) * along).sum((1, 2))
            np.testing.assert_allclose(found, (change * seed).sum((1, 2)) / (2 * step), rtol=1e-6, atol=1e-6)

    def test_functions_of_a_matrix(self):
        for spectra in self.SPECTRA:
            for body in [HENCKY, PLASTIC, "w, q = eigen(m)\ny[gid.x] = compose(q, log(w), q)"]:
                with self.subTest(n=len(spectra[0]), body=body):
                    self.check(body, matrices(spectra, symmetric="eigen" in body))

    def test_control_flow(self):
        for body in [
            SVD + "for i in 0, trips\ns = sin(s) + s\nend\ny[gid.x] = compose(u, s, v)",
            "for i in 0, trips\n" + SVD + "m = compose(u, sqrt(s), v)\nend\ny[gid.x] = m",
            "if gid.x & 2 == 0\n" + SVD + "m = compose(u, s * s, v)\nend\ny[gid.x] = m",
            SVD + "m = compose(u, log(s), v)\nfor i in 0, trips\ny[gid.x] = y[gid.x] @ m + m\nend",
            SVD + "other[gid.x] = dot(s, s)\ny[gid.x] = compose(u, s - 1, v) * dot(s, s)",
            SVD + "y[gid.x] = (m - u @ v.T) @ m.T + s.x * s.y * eye(2)",
            SVD + "y[gid.x] = compose(u, log(s), v)\na, b, c = svd(m)\nother[gid.x] = compose(a, b * b, a)",
        ]:
            with self.subTest(body):
                self.check(body, matrices(self.SPECTRA[0]))

    def test_values_that_are_zero_or_opposite(self):
        for spectra in ([0, 0], [1, -1]), ([0, 0, 0], [0, 0, 1], [1, 1, -1], [1, 2, -1]):
            self.check(SVD + "y[gid.x] = compose(u, sin(s), v)", matrices(spectra))

    def test_a_bend_between_close_values(self):
        x, seed = np.diag([1 + 1e-8, 1 - 3e-8])[None], np.array([[[0.0, 1], [1, 0]]])
        found = run(build(SVD + "y[gid.x] = compose(u, max(s, 1), v)", 2), x, seed)
        np.testing.assert_allclose(found, seed / 4, atol=1e-6)

    def test_f32_agrees_with_f64(self):
        x = matrices(self.SPECTRA[1]).astype("f4")
        seed = RANDOM.normal(size=x.shape).astype("f4")
        exact = run(build(HENCKY, 3), x.astype("f8"), seed.astype("f8"))
        np.testing.assert_allclose(run(build(HENCKY, 3, "f32"), x, seed), exact, atol=1e-3)

    def test_one_vector_has_a_derivative_if_only_the_others_are_equal(self):
        body = "w, q = eigen(m)\ny[gid.x] = outer(q.T[2], q.T[2]) * w.z"
        self.check(body, matrices([[1, 1, 2]], symmetric=True))

    def test_vectors_that_go_elsewhere_trap_only_at_equal_values(self):
        for body in [
            "other[gid.x] = u\ny[gid.x] = outer(s, s)",
            "other[gid.x] = outer(u.T[0], u.T[0])\ny[gid.x] = outer(s, s)",
            "y[gid.x] = compose(u, vec(warp.shfl(s.x, lane), s.y), v)",
            "local t: f64[2]\nt[trips - 2], t[trips - 1] = s\ny[gid.x] = compose(u, vec(t[0], t[1]), v)",
            "a, b, c = svd(m)\ny[gid.x] = compose(u, b, v)",
        ]:
            with self.subTest(body):
                self.check(SVD + body, RANDOM.normal(size=(4, 2, 2)), step=1e-6)
                with self.assertRaisesRegex(k.Error, "equal values.*or use polar") as caught:
                    run(build(SVD + body, 2), np.eye(2)[None], 1.0)
                self.assertEqual(caught.exception.location.line, 10)

    def test_a_host_function_is_refused_only_at_close_values(self):
        source = f"{HEAD}end\nhost main(x: in M[]) -> f64\nm = x[0]\n{SVD}return compose(u, s, v)[0, 1]\nend"
        main = k.assemble(source.replace("M[]", "f64x2x2[]")).main

        def differentiate(values):
            x = k.array(np.diag(values)[None])
            with k.Tape() as tape:
                loss = main(x)
            return tape.gradient(loss, x).numpy()

        np.testing.assert_allclose(differentiate([1.0, 2.0]), [[[0, 1], [0, 0]]], atol=1e-12)
        with self.assertRaisesRegex(k.Error, "nearly equal") as caught:
            differentiate([1.0, 1.0])
        self.assertEqual(caught.exception.location.line, 13)


if __name__ == "__main__":
    unittest.main()
