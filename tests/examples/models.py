"""The larger examples in NumPy, written from their descriptions rather than from their kernels."""

import numpy as np


def sample(field, rows, columns):
    """Bilinear, with zeros outside."""
    padded = np.pad(field, 2)
    top, left = np.floor(rows).astype(int), np.floor(columns).astype(int)
    down, across = rows - top, columns - left
    return sum(
        padded[top + 2 + j, left + 2 + i] * (down if j else 1 - down) * (across if i else 1 - across)
        for j in (0, 1)
        for i in (0, 1)
    )


def neighbours(field):
    """Left, right, above and below."""
    padded = np.pad(field, 1)
    return padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]


def smoke_after(velocity, smoke, steps):
    u, v, smoke = (field.astype(float) for field in (velocity[..., 0], velocity[..., 1], smoke))
    rows, columns = np.indices(smoke.shape)
    for _ in range(steps):
        origin = rows - v.clip(-1, 1), columns - u.clip(-1, 1)
        u, v, smoke = (sample(field, *origin) for field in (u, v, smoke))
        (left, right, _, _), (_, _, above, below) = neighbours(u), neighbours(v)
        divergence, pressure = (right - left + below - above) / 2, np.zeros_like(u)
        for _ in range(6):
            pressure = (sum(neighbours(pressure)) - divergence) / 4
        left, right, above, below = neighbours(pressure)
        u, v = u - (right - left) / 2, v - (below - above) / 2
    return smoke


U32, U64 = np.uint32, np.uint64


def rotate(words, count):
    kind = words.dtype.type
    return words << kind(count) | words >> kind(8 * words.itemsize - count)


def random_places(ids):
    """Three floats from xoroshiro64**, seeded by SplitMix64."""
    z = ids.astype(U64) + U64((1 << 32) + 0x9E3779B97F4A7C15)
    z = (z ^ z >> U64(30)) * U64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> U64(27)) * U64(0x94D049BB133111EB)
    z ^= z >> U64(31)
    first, second, floats = z.astype(U32), (z >> U64(32)).astype(U32), []
    for _ in range(3):
        floats.append((rotate(first * U32(0x9E3779BB), 5) * U32(5) >> U32(8)) / 2**24)
        mixed = first ^ second
        first, second = rotate(first, 26) ^ mixed ^ mixed << U32(9), rotate(mixed, 13)
    return np.stack(floats, axis=1)


def particles_after(particles, added, steps, side=64):
    """Ids, places, kinds and cells. No particle affects another, so this sorts only once."""
    ids = np.arange(particles + added * steps, dtype=np.int32)
    kinds = (ids % 3).astype(np.int16)
    x, y, z = np.ascontiguousarray(random_places(ids).T)
    z *= np.where(ids < particles, 0.5, 0.125)
    lift, alive = (kinds - 0.5).astype(float) / 128, np.ones(len(ids), bool)
    for step in range(steps):
        old = slice(particles + added * step)
        dx, dy = x[old] - 0.5, y[old] - 0.5
        turn = (1 - (dx * dx + dy * dy)) / 16
        x[old] -= dy * turn
        y[old] += dx * turn
        z[old] += lift[old]
        for axis in x, y, z:
            alive &= (axis >= 0) & (axis < 1)
    ids, places, kinds = ids[alive], np.stack([x, y, z], axis=1)[alive], kinds[alive]
    cells = ((places * side).astype(np.int32) @ [1, side, side * side]).astype(np.int32)
    order = np.argsort(cells, kind="stable")
    return ids[order], places[order], kinds[order], cells[order]


def particles_line(ids, places, kinds, cells):
    hashes = np.arange(len(ids), dtype=U64)
    for words in (*places.view(U64).T, ids, kinds, cells):
        hashes = rotate((hashes ^ words.astype(U64)) * U64(0x9E3779B97F4A7C15), 29)
    return f"{len(ids)} particles, checksum {int(hashes.sum(dtype=U64)):016x}"


def material_points(x, v, affine, cells, dt, mass):
    """One step of MLS-MPM in any dimension. Gives the new velocities and their gradients."""
    n, axes = x.shape
    base = (x * cells - 0.5).astype(int)
    fx = x * cells - base
    weights = np.array([0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2])
    nodes = [
        (tuple((base + node).T), np.prod([weights[k, :, axis] for axis, k in enumerate(node)], axis=0), node - fx)
        for node in np.ndindex((3,) * axes)
    ]
    momenta, masses = np.zeros((cells,) * axes + (axes,)), np.zeros((cells,) * axes + (1,))
    for at, weight, way in nodes:
        np.add.at(momenta, at, weight[:, None] * (mass * v + np.einsum("nij,nj->ni", affine, way / cells)))
        np.add.at(masses, at, weight[:, None] * mass)
    speeds = np.divide(momenta, masses, out=np.zeros_like(momenta), where=masses > 0)
    speeds[..., 1] -= dt * 9.8
    places = np.moveaxis(np.indices((cells,) * axes), 0, -1)
    speeds[(places < 3) & (speeds < 0) | (places > cells - 3) & (speeds > 0)] = 0
    shares = [(weight[:, None] * speeds[at], way) for at, weight, way in nodes]
    gradient = sum(4 * cells * share[:, :, None] * way[:, None] for share, way in shares)
    return sum(share for share, _ in shares), gradient.reshape(n, axes, axes)


def fluid(x, v, steps, cells, dt=2e-4):
    gradient, ratio, mass = np.zeros((len(x), 2, 2)), np.ones((len(x), 1, 1)), 1 / cells**2 / 4
    for _ in range(steps):
        v, gradient = material_points(x, v, mass * gradient - dt * 400 * (ratio - 1) * np.eye(2), cells, dt, mass)
        x, ratio = x + dt * v, ratio * (1 + dt * np.trace(gradient, axis1=1, axis2=2)[:, None, None])
    return x, v


def jelly(x, v, deformation, steps, cells, dt=4e-4):
    gradient, mass = np.zeros_like(deformation), (0.5 / cells) ** 3
    for _ in range(steps):
        u, _, vt = np.linalg.svd(deformation)
        u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
        ratio = np.linalg.det(deformation)[:, None, None]
        stress = 160 * (deformation - u @ vt) @ deformation.swapaxes(1, 2) + 60 * ratio * (ratio - 1) * np.eye(3)
        v, gradient = material_points(x, v, mass * gradient - 4 * dt * mass * cells**2 * stress, cells, dt, mass)
        x, deformation = x + dt * v, (np.eye(3) + dt * gradient) @ deformation
    return x, v, deformation
