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
            SVD + "if det(u) < 0\nu[0, 1], u[1, 1], s.y = -u[0, 1], -u[1, 1], -s.y\nend\ny[gid.x] = compose(u, log(s), v)",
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

    def test_vectors_that_go_elsewhere_are_refused_only_at_equal_values(self):
        for body in [
            "other[gid.x] = u\ny[gid.x] = outer(s, s)",
            "other[gid.x] = outer(u.T[0], u.T[0])\ny[gid.x] = outer(s, s)",
            "y[gid.x] = compose(u, vec(warp.shfl(s.x, lane), s.y), v)",
            "local t: f64[2]\nt[trips - 2], t[trips - 1] = s\ny[gid.x] = compose(u, vec(t[0], t[1]), v)",
            "a, b, c = svd(m)\ny[gid.x] = compose(u, b, v)",
            "other[gid.x] = compose(u, vec(1, -1), u)\ny[gid.x] = outer(s, s)",
            "y[gid.x] = compose(u, other[gid.x][0], v)",
            "y[gid.x] = compose(u, vec(s.x, 2 * s.y), v)",
        ]:
            with self.subTest(body):
                self.check(SVD + body, RANDOM.normal(size=(4, 2, 2)), step=1e-6)
                with self.assertRaisesRegex(k.Refused, "(?s)equal values.*or use polar") as caught:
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


class StoredBases(unittest.TestCase):
    """One kernel stores u, s and v, and later ones use them."""

    SOURCE = (
        HEAD.partition("kernel")[0]
        + """kernel both(x: in M[], us: out M[], ss: out V[], vs: out M[])
    us[gid.x], ss[gid.x], vs[gid.x] = svd(x[gid.x])
end
kernel vectors(x: in M[], us: out M[], ss: out V[], vs: out M[])
    u, s, v = svd(x[gid.x])
    us[gid.x], vs[gid.x] = u, v
end
kernel values(x: in M[], us: out M[], ss: out V[], vs: out M[])
    u, s, v = svd(x[gid.x])
    ss[gid.x] = s
end
kernel later(x: inout M[], us: in M[], ss: in V[], vs: in M[])
    m, u, s, v = x[gid.x], us[gid.x], ss[gid.x], vs[gid.x]
    x[gid.x] = BODY
end"""
    )
    COROTATED = "m - 0.1 * ((m - u @ v.T) @ m.T + (det(compose(0 * m + eye(len(m)), s, 0 * m + eye(len(m)))) - 1) * eye(len(m)))"

    def simulation(self, body, n, decomposers):
        source = self.SOURCE.replace("BODY", body).replace("M[]", f"f64x{n}x{n}[]").replace("V[]", f"f64x{n}[]")
        module = k.assemble(source)

        def simulate(x):
            stored = k.zeros(x.shape, k.f64), k.zeros((len(x), n), k.f64), k.zeros(x.shape, k.f64)
            for name in [*decomposers, "later"] * 2:
                module[name](x, *stored, threads=len(x))
            return x

        return simulate

    def check(self, simulate, x):
        seed, along, start = *RANDOM.normal(size=(2, *x.shape)), k.array(x)
        with k.Tape() as tape:
            simulate(start)
        found = (tape.gradient([(start, seed)], start).numpy() * along).sum((1, 2))
        change = simulate(k.array(x + 1e-6 * along)).numpy() - simulate(k.array(x - 1e-6 * along)).numpy()
        np.testing.assert_allclose(found, (change * seed).sum((1, 2)) / 2e-6, rtol=1e-6, atol=1e-6)

    def test_what_is_the_same_in_any_basis_is_right(self):
        for spectra in CloseValues.SPECTRA:
            for decomposers in ["both"], ["vectors", "values"]:
                self.check(self.simulation(self.COROTATED, len(spectra[0]), decomposers), matrices(spectra))

    def test_a_column_is_right_if_only_the_others_turn(self):
        self.check(self.simulation("m + 0.1 * outer(u.T[2], v.T[2])", 3, ["both"]), matrices([[2, 2, 1]]))

    def test_anything_else_is_refused_only_at_equal_values(self):
        for body in "compose(u, s * s, v)", "m + compose(u, vec(1, -1), u) * (s.x - s.y)":
            for decomposers in ["both"], ["vectors", "values"]:
                with self.subTest(body=body, decomposers=decomposers):
                    simulate = self.simulation(body, 2, decomposers)
                    self.check(simulate, matrices([[1.5, 0.7]]))
                    self.assertRaisesRegex(k.Refused, "equal values", self.check, simulate, np.eye(2)[None])


if __name__ == "__main__":
    unittest.main()
