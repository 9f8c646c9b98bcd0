"""Forward-mode derivatives in NumPy, for all the threads of a launch at once. It shares nothing with bytecode/gradient/.

A number is an array whose first row holds the values, one for each thread or element. Each further row holds the
derivatives along one direction.
"""

import math

import numpy as np

DIRECTIONS = 2
WARP = 32


class Fragile(Exception):
    """Rounding could decide a comparison, so the model cannot say which way the program went."""


def constant(values):
    number = np.zeros((1 + DIRECTIONS, len(values)))
    number[0] = values
    return number


def chain(value, *terms):
    """Each term is an operand, and the derivative by it."""
    number = sum(operand * slope for operand, slope in terms)
    number[0] = value
    return number


def less(x, y):
    gap = np.abs(x - y)
    if np.any((gap > 0) & (gap < 1e-11)):
        raise Fragile
    return x < y


def multiply(x, y):
    return chain(x[0] * y[0], (x, y[0]), (y, x[0]))


def function(value, slope):
    return lambda x: chain(value(x[0]), (x, slope(x[0])))


def power(x, y):
    base = 1.5 + np.sin(x[0])
    value = base ** y[0]
    return chain(value, (x, y[0] * value / base * np.cos(x[0])), (y, value * np.log(base)))


def angle(y, x):
    run = 2 + x[0] ** 2
    size = run**2 + y[0] ** 2
    return chain(np.arctan2(y[0], run), (y, run / size), (x, -y[0] / size * 2 * x[0]))


def length(x, y):
    value = np.sqrt(x[0] ** 2 + y[0] ** 2 + 1)
    return chain(value, (x, x[0] / value), (y, y[0] / value))


def floor(x):
    less(x[0], np.round(x[0]))
    return constant(np.floor(x[0]))


def sign(x):
    return less(0, x) * 1.0 - less(x, 0)


# Each is defined for all operands, and keeps them modest.
UNARY = {
    "sin({0})": function(np.sin, np.cos),
    "cos({0})": function(np.cos, lambda x: -np.sin(x)),
    "tanh({0})": function(np.tanh, lambda x: 1 / np.cosh(x) ** 2),
    "atan({0})": function(np.arctan, lambda x: 1 / (1 + x * x)),
    "erf({0})": function(np.vectorize(math.erf), lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x)),
    "(-{0})": lambda x: -x,
    "abs({0})": function(np.abs, sign),
    "floor({0})": floor,
    "stop_gradient({0})": lambda x: constant(x[0]),
    "sqrt(1 + {0} ** 2)": function(lambda x: np.sqrt(1 + x * x), lambda x: x / np.sqrt(1 + x * x)),
    "rsqrt(1 + {0} ** 2)": function(lambda x: (1 + x * x) ** -0.5, lambda x: -x * (1 + x * x) ** -1.5),
    "log(1 + {0} ** 2)": function(lambda x: np.log(1 + x * x), lambda x: 2 * x / (1 + x * x)),
    "log2(2 + {0} ** 2)": function(lambda x: np.log2(2 + x * x), lambda x: 2 * x / (2 + x * x) / math.log(2)),
    "exp(sin({0}))": function(lambda x: np.exp(np.sin(x)), lambda x: np.exp(np.sin(x)) * np.cos(x)),
    "exp2(sin({0}))": function(lambda x: 2 ** np.sin(x), lambda x: 2 ** np.sin(x) * np.cos(x) * math.log(2)),
    "tan(sin({0}))": function(lambda x: np.tan(np.sin(x)), lambda x: np.cos(x) / np.cos(np.sin(x)) ** 2),
    "asin(sin({0}) / 2)": function(lambda x: np.arcsin(np.sin(x) / 2), lambda x: np.cos(x) / np.sqrt(4 - np.sin(x) ** 2)),
    "acos(sin({0}) / 2)": function(lambda x: np.arccos(np.sin(x) / 2), lambda x: -np.cos(x) / np.sqrt(4 - np.sin(x) ** 2)),
}
BINARY = {
    "({0} + {1})": lambda x, y: x + y,
    "({0} - {1})": lambda x, y: x - y,
    "({0} * {1})": multiply,
    "fma({0}, 0.5, {1})": lambda x, y: 0.5 * x + y,
    "({0} / (1 + {1} ** 2))": lambda x, y: multiply(x, function(lambda t: 1 / (1 + t * t), lambda t: -2 * t / (1 + t * t) ** 2)(y)),
    "min({0}, {1})": lambda x, y: np.where(less(y[0], x[0]), y, x),
    "max({0}, {1})": lambda x, y: np.where(less(x[0], y[0]), y, x),
    "copysign({0}, {1} + 0.3)": lambda x, y: x * sign(x[0]) * sign(y[0] + 0.3),
    "pow(1.5 + sin({0}), sin({1}))": lambda x, y: power(x, UNARY["sin({0})"](y)),
    "atan2({0}, 2 + {1} ** 2)": angle,
    "length(vec({0}, {1}, 1))": length,
}


class Threads:
    """The state of a launch. `active` says which threads run the current statement."""

    def __init__(self, count, block, arrays, backward):
        self.count, self.block, self.arrays = count, block, arrays
        self.gid = np.arange(count)
        self.lid, self.bid = self.gid % block, self.gid // block
        self.lane = self.lid % WARP
        self.warp = self.gid - self.lane  # named by its first thread
        self.active = np.ones(count, bool)
        self.backward = backward  # the order in which atomics land
        self.names = {}
        self.left = {}  # the threads that took each kind of jump

    def assign(self, name, value):
        self.names[name] = np.where(self.active, value, self.names.get(name, value))

    def jump(self, kind, taken):
        self.left[kind] = self.left.get(kind, False) | (self.active & taken)
        self.active = self.active & ~taken

    def rejoin(self, kind):
        self.active = self.active | self.left.pop(kind, False)

    def load(self, array, index):
        return self.arrays[array][:, np.where(self.active, index, 0)]

    def store(self, array, index, number):
        self.arrays[array][:, index[self.active]] = number[:, self.active]

    def add(self, array, index, number):
        np.add.at(self.arrays[array].T, index[self.active], number.T[self.active])

    def peers(self, group):
        """For each thread, which others are active in its group."""
        return (group[:, None] == group) & self.active

    def shuffle(self, number, lane):
        source = np.clip(self.warp + lane, 0, self.count - 1)
        is_there = (lane >= 0) & (source == self.warp + lane) & (self.warp[source] == self.warp) & self.active[source]
        return number[:, np.where(is_there, source, self.gid)]

    def fold(self, operation, group, number):
        peers = self.peers(group)
        if operation in ("min", "max"):
            return extreme(operation, peers | np.diag(~self.active), number)
        if operation == "first":
            return number[:, self.gid - self.lid]
        return number @ (peers & np.tri(self.count, dtype=bool) if operation == "scan" else peers).T

    def draw(self):
        """xoroshiro64**"""
        state, mask = self.names["state"], np.uint64(2**32 - 1)

        def rotate(word, count):
            return (word << np.uint64(count) | word >> np.uint64(32 - count)) & mask

        low, high = state & mask, state >> np.uint64(32)
        drawn = rotate(low * np.uint64(0x9E3779BB) & mask, 5) * np.uint64(5) & mask
        high = high ^ low
        self.assign("state", (rotate(low, 26) ^ high ^ high << np.uint64(9)) & mask | rotate(high, 13) << np.uint64(32))
        return constant((drawn >> np.uint64(8)) / 2**24)


def extreme(operation, members, number):
    """For each row of `members`, the least or greatest of those numbers. Those that tie share it equally."""
    values = np.where(members, number[0] if operation == "max" else -number[0], -np.inf)
    best = values.max(axis=1, keepdims=True)
    wins = ~less(values, best)
    result = number @ (wins / wins.sum(axis=1, keepdims=True)).T
    result[0] = best[:, 0] if operation == "max" else -best[:, 0]
    return result
