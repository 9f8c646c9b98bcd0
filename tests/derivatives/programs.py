"""Random f64 programs without races. Each part is made twice: as kasm, and as a function that runs it in the model.

A kernel reads `src` anywhere, updates its own elements of `own`, and adds to `acc`, or takes extremes in it. It also
has a local and a shared array. The host function launches the kernels in a loop, with the arrays in different roles.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from . import model
from .model import BINARY, UNARY, Threads, constant

VARIABLES = ("u", "v", "w")
ARRAYS = ("x", "y", "z")
LOCAL = 3


class Part(NamedTuple):
    text: str
    run: Callable[[Any], Any]


@dataclass(frozen=True)
class Scope:
    depth: int = 0
    counters: tuple[str, ...] = ()
    is_together: bool = False  # the whole block is here
    may_jump: bool = False  # no barrier could be skipped by leaving the loop
    in_func: bool = False
    trips: int = 1


def sequence(parts):
    def run(t):
        for part in parts:
            if t.active.any():
                part.run(t)

    return Part("\n".join(part.text for part in parts), run)


def squash(number):
    return Part(f"sin({number.text})", lambda t: UNARY["sin({0})"](number.run(t)))


class KernelWriter:
    def __init__(self, rng, name, count, block, is_unordered):
        self.rng, self.name, self.count, self.block, self.is_unordered = rng, name, count, block, is_unordered
        self.has_barriers = count % block == 0 and rng.random() < 0.6
        self.has_warps = rng.random() < 0.5
        self.is_simple = rng.random() < 0.2  # without loops, so that stencils are gathered
        self.combine = rng.choice(["add", "add", "add", "min", "max"])
        self.own = rng.choice([Part("i", lambda t: t.gid), Part("(n - 1 - i) % n", lambda t: count - 1 - t.gid)])
        self.shares_own = self.has_barriers and self.own.text == "i" and rng.random() < 0.4
        self.funcs = []
        self.serial = 0

    def pick(self, *choices):
        """Each is a weight and a function."""
        return self.rng.choices([make for _, make in choices], [float(weight) for weight, _ in choices])[0]()

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    # ---- Integers ----

    def index(self, scope, size):
        """Any integer from 0 to below `size`."""
        c, d = self.rng.randint(-2, 2), self.rng.randint(0, 9)
        counter = self.rng.choice(scope.counters or ("",))
        choices = [
            (2, f"{d % size}", lambda t: np.full(t.count, d % size)),
            (3, f"(i + {c}) % {size}", lambda t: (t.gid + c) % size),
            (3 * (size == self.count), f"clamp(i + {c}, 0, n - 1)", lambda t: np.clip(t.gid + c, 0, size - 1)),
            (2 * (size == self.count), "i", lambda t: t.gid),
            (1, f"(i * {d} // 4) % {size}", lambda t: t.gid * d // 4 % size),
            (1, f"i32(floor(3 * u)) % {size}", lambda t: model.floor(3 * t.names["u"])[0].astype(int) % size),
            (4 * bool(counter), f"{counter} % {size}", lambda t: t.names[counter] % size),
            (2 * bool(counter), f"({counter} + i) % {size}", lambda t: (t.names[counter] + t.gid) % size),
        ]
        return Part(*self.rng.choices(choices, [choice[0] for choice in choices])[0][1:])

    def condition(self, scope, is_uniform=False):
        k, limit = self.rng.randint(2, 4), self.rng.choice([-0.45, 0.15, 0.55])
        if is_uniform and scope.counters:
            counter = scope.counters[-1]
            return Part(f"{counter} % {k} == 1", lambda t: t.names[counter] % k == 1)
        if is_uniform:
            return Part(f"i32(bid.x) % {k} == 0", lambda t: t.bid % k == 0)
        if self.rng.random() < 0.3:
            return Part(f"i % {k} == 1", lambda t: t.gid % k == 1)
        x = self.number(scope, 1)
        above = Part(f"{x.text} > {limit}", lambda t: model.less(limit, x.run(t)[0]))
        if self.rng.random() < 0.8:
            return above
        return Part(f"i % {k} != 0 and {above.text}", lambda t: (t.gid % k != 0) & self.masked(t, t.gid % k != 0, above))

    @staticmethod
    def masked(t, mask, part):
        before, t.active = t.active, t.active & mask
        result = part.run(t)
        t.active = before
        return result

    # ---- Floats ----

    def element(self, array, scope):
        """Its text, and the place in the model's array."""
        if array == "own":
            return Part(f"own[{self.own.text}]", self.own.run)
        size = {"src": self.count, "acc": self.count, "mine": LOCAL, "ours": self.block}[array]
        at = self.index(scope, size)
        start = {"mine": lambda t: t.gid * LOCAL, "ours": lambda t: t.bid * size}.get(array, lambda t: 0)
        return Part(f"{array}[{at.text}]", lambda t: start(t) + at.run(t))

    def load(self, array, scope):
        element = self.element(array, scope)
        return Part(element.text, lambda t: t.load(array, element.run(t)))

    def neighbour(self):
        c = self.rng.randint(-2, 2)

        def run(t):
            is_inside = (t.gid + c >= 0) & (t.gid + c < t.count)
            return t.load("src", np.clip(t.gid + c, 0, t.count - 1)) * is_inside

        return Part(f"(src[i + {c}] if 0 <= i + {c} < n else 0.0)", run)

    def own_of_block(self, scope):
        at = self.index(scope, self.block)
        return Part(f"own[i - j + {at.text}]", lambda t: t.load("own", t.gid - t.lid + at.run(t)))

    def leaf(self, scope):
        name, literal = self.rng.choice(VARIABLES), round(self.rng.uniform(-1, 1), 3)
        in_kernel = not scope.in_func
        return self.pick(
            (8, lambda: Part(name, lambda t: t.names[name])),
            (1, lambda: Part(f"f64({literal})", lambda t: constant(np.full(t.count, literal)))),
            (1 * in_kernel, lambda: Part("a", lambda t: t.names["a"])),
            (3, lambda: self.load("src", scope)),
            (1, self.neighbour),
            (2 * in_kernel, lambda: self.load("own", scope)),
            (2 * (in_kernel and self.shares_own), lambda: self.own_of_block(scope)),
            (1.5 * (not self.is_simple), lambda: self.load("mine", scope)),
            (2 * (in_kernel and self.has_barriers), lambda: self.load("ours", scope)),
        )

    def apply(self, table, operands):
        text, function = self.rng.choice(list(table.items()))
        return Part(text.format(*(x.text for x in operands)), lambda t: function(*(x.run(t) for x in operands)))

    def choose(self, scope, x, y):
        c = self.condition(scope)

        def branch(t):
            holds = c.run(t)
            return np.where(holds, self.masked(t, holds, x), self.masked(t, ~holds, y))

        if self.rng.random() < 0.5:
            return Part(f"({x.text} if {c.text} else {y.text})", branch)
        return Part(f"select({c.text}, {x.text}, {y.text})", lambda t: np.where(c.run(t), x.run(t), y.run(t)))

    def shuffle(self, scope, x):
        kind, at = self.rng.choice(["shfl", "shfl_up", "shfl_down", "shfl_xor"]), self.index(scope, 35)
        lane = {"shfl": lambda _, d: d, "shfl_up": np.subtract, "shfl_down": np.add, "shfl_xor": np.bitwise_xor}[kind]
        return Part(f"warp.{kind}({x.text}, u32({at.text}))", lambda t: t.shuffle(x.run(t), lane(t.lane, at.run(t))))

    def fold(self, group, x):
        operation = self.rng.choice(["add", "min", "max", "scan", *["first"] * (group == "block")])
        scale = 0.125 if operation in ("add", "scan") else 1
        return Part(
            f"({group}.{operation}({x.text}) * {scale})",
            lambda t: t.fold(operation, t.warp if group == "warp" else t.bid, x.run(t)) * scale,
        )

    def number(self, scope, depth=2):
        if not depth:
            return self.leaf(scope)

        def inner():
            return self.number(scope, self.rng.randrange(depth))

        return self.pick(
            (3, lambda: self.apply(UNARY, [inner()])),
            (6, lambda: self.apply(BINARY, [inner(), inner()])),
            (0.7 * (depth > 1), lambda: self.choose(scope, inner(), inner())),
            (0.8 * self.has_warps, lambda: self.shuffle(scope, inner())),
            (0.5 * self.has_warps, lambda: self.fold("warp", inner())),
        )

    # ---- Statements ----

    def assignment(self, value):
        name = self.rng.choice(VARIABLES)
        return Part(f"{name} = {value.text}", lambda t: t.assign(name, value.run(t)))

    def accumulation(self, scope):
        name, value = self.rng.choice(VARIABLES), squash(self.number(scope))
        return Part(f"{name} += 0.25 * {value.text}", lambda t: t.assign(name, t.names[name] + 0.25 * value.run(t)))

    def write(self, array, element, value):
        if self.rng.random() < 0.6:
            return Part(f"{element.text} = {value.text}", lambda t: t.store(array, element.run(t), value.run(t)))
        return Part(f"{element.text} += 0.25 * {value.text}", lambda t: t.add(array, element.run(t), 0.25 * value.run(t)))

    def update(self, array, scope):
        return self.write(array, self.element(array, scope), squash(self.number(scope)))

    def scatter(self, scope):
        element, value = self.element("acc", scope), squash(self.number(scope))
        if self.combine == "add":
            return Part(f"{element.text} += 0.125 * {value.text}", lambda t: t.add("sums", element.run(t), value.run(t) / 8))
        return Part(
            f"atomic.{self.combine}({element.text}, {value.text})",
            lambda t: t.names["offers"].append((element.run(t)[t.active], value.run(t)[:, t.active])),
        )

    def exchange(self, scope):
        """Others may read the element anywhere but between the two barriers."""
        array = "own" if self.shares_own and self.rng.random() < 0.5 else "ours"
        value, name = squash(self.number(scope)), self.fresh("t")
        element = Part("own[i]" if array == "own" else "ours[j]", lambda t: t.gid)
        write = self.write(array, element, Part(name, lambda t: t.names[name]))
        if self.rng.random() < 0.3:
            write = self.branch(Part("j % 3 != 1", lambda t: t.lid % 3 != 1), write)
        barrier = Part("barrier", lambda t: None)
        return sequence([Part(f"{name} = {value.text}", lambda t: t.assign(name, value.run(t))), barrier, write, barrier])

    @staticmethod
    def branch(condition, then, otherwise=None):
        def run(t):
            before, holds = t.active, condition.run(t)
            t.active = before & holds
            then.run(t)
            stayed, t.active = t.active, before & ~holds
            if otherwise:
                otherwise.run(t)
            t.active = t.active | stayed

        return Part(f"if {condition.text}\n{then.text}" + (f"\nelse\n{otherwise.text}" if otherwise else "") + "\nend", run)

    def conditional(self, scope):
        is_together = scope.is_together and self.rng.random() < 0.4
        inner = replace(scope, depth=scope.depth + 1, is_together=is_together)
        otherwise = self.body(inner) if self.rng.random() < 0.5 else None
        return self.branch(self.condition(scope, is_together), self.body(inner), otherwise)

    def loop(self, scope):
        counter, is_together = self.fresh("k"), scope.is_together and self.rng.random() < 0.6
        trips = self.rng.choice([0, 1, 2, 3, 5, *[18, 35] * (scope.trips == 1)])
        step = self.rng.choice([1, 1, 2, -1])
        bound = self.pick(
            (2, lambda: Part(f"{trips}", lambda t: trips)),
            (2, lambda: Part(f"n - {self.count - trips}", lambda t: trips)),
            (3 * (not is_together), lambda: Part(f"i % {trips + 1}", lambda t: t.gid % (trips + 1))),
        )
        inner = Scope(scope.depth + 1, (*scope.counters, counter), is_together, not is_together, scope.in_func, scope.trips * (trips + 1))
        body, header = self.body(inner), f"for {counter} in " + (f"0, {bound.text}, {step}" if step > 0 else f"{bound.text}, 0, -1")
        test = Part("", lambda t: True)
        if step == 1 and not is_together and self.rng.random() < 0.3:
            test = self.condition(inner)
            header = f"{counter} = 0\nwhile {counter} < {bound.text} and ({test.text})\n{counter} += 1"

        def run(t):
            outer = {kind: t.left.pop(kind) for kind in ("break", "continue") if kind in t.left}
            end, trip = np.zeros(t.count, int) + bound.run(t), 0
            while t.active.any():
                t.names[counter] = np.full(t.count, trip * step) + (end if step < 0 else 0)
                t.jump("break", trip * abs(step) >= end)
                t.jump("break", ~(t.active & test.run(t)))
                t.names[counter] += bool(test.text)
                body.run(t)
                t.rejoin("continue")
                trip += 1
            t.rejoin("break")
            t.left.update(outer)

        return Part(f"{header}\n{body.text}\nend", run)

    def jump(self, kind, scope):
        condition = self.condition(scope, scope.is_together)
        return Part(f"{kind} if {condition.text}", lambda t: t.jump(kind, condition.run(t)))

    def result(self, scope, condition):
        value = self.number(scope)

        def run(t):
            t.assign("result", value.run(t))
            t.jump("return", t.active)

        part = Part(f"return {value.text}", run)
        return self.branch(condition, part) if condition else part

    def call(self, scope):
        name, inner = self.fresh(f"{self.name}_f"), Scope(depth=1, in_func=True, trips=scope.trips)
        body = sequence([self.body(inner), self.result(inner, None)])
        self.funcs.append(
            f"func {name}(u: f64, v: f64, w: f64, i: i32, n: i32, src: in f64[]) -> f64\nlocal mine: f64[{LOCAL}]\n{body.text}\nend"
        )

        def run(t):
            outer = t.names, t.left, t.arrays["mine"], t.active
            t.names, t.left = {**{v: t.names[v] for v in VARIABLES}, "result": t.names["u"]}, {}
            t.arrays["mine"] = constant(np.zeros(t.count * LOCAL))
            body.run(t)
            result = t.names["result"]
            t.names, t.left, t.arrays["mine"], t.active = outer
            return result

        return self.assignment(squash(Part(f"{name}(u, v, w, i, n, src)", run)))

    def ticket(self):
        def run(t):
            order = np.cumsum(t.active) - 1
            taken = t.names["tickets"] + (t.active.sum() - 1 - order if t.backward else order)
            t.names["tickets"] += t.active.sum()
            return model.multiply(t.names["u"], constant(np.cos(taken)))

        return self.assignment(Part("u * cos(f64(atomic.add(tickets[0], 1)))", run))

    def statement(self, scope):
        nests, in_kernel = scope.depth < 3, not scope.in_func
        draw = Part("r, state = rand.f32(state)\nw = w * f64(r)", lambda t: t.assign("w", model.multiply(t.names["w"], t.draw())))
        return self.pick(
            (4, lambda: self.assignment(squash(self.number(scope)))),
            (3, lambda: self.accumulation(scope)),
            (2 * (in_kernel and not self.shares_own and not self.is_simple), lambda: self.update("own", scope)),
            (1.5 * (not self.is_simple), lambda: self.update("mine", scope)),
            (1.5 * in_kernel, lambda: self.scatter(scope)),
            (3 * scope.is_together, lambda: self.exchange(scope)),
            (1 * scope.is_together, lambda: self.assignment(self.fold("block", squash(self.number(scope))))),
            (2 * nests, lambda: self.conditional(scope)),
            (2.5 * (nests and not self.is_simple and scope.trips < 40), lambda: self.loop(scope)),
            (1.5 * (scope.may_jump or (scope.is_together and bool(scope.counters))), lambda: self.jump(self.rng.choice(["break", "continue"]), scope)),
            (0.3 * (in_kernel and not self.has_barriers), lambda: self.jump("return", scope)),
            (1 * scope.in_func, lambda: self.result(scope, self.condition(scope))),
            (0.7 * in_kernel, lambda: self.call(scope)),
            (0.4 * in_kernel, lambda: draw),
            (2 * (in_kernel and self.is_unordered), self.ticket),
        )

    def body(self, scope):
        return sequence([self.statement(scope) for _ in range(self.rng.randint(1, 3) + 2 * (not scope.depth))])

    def kernel(self):
        scope = Scope(is_together=self.has_barriers)
        total = Part("sin(u + v * w)", lambda t: UNARY["sin({0})"](t.names["u"] + model.multiply(t.names["v"], t.names["w"])))
        barrier = Part("barrier" * self.shares_own, lambda t: None)
        body = sequence([self.body(scope), barrier, self.write("own", self.element("own", scope), total)])
        header = f"""kernel {self.name}(a: f64, src: in f64[], own: inout f64[], acc: inout f64[], tickets: inout u32[]) block {self.block}
local mine: f64[{LOCAL}]
shared ours: f64[{self.block}]
i, j, n = i32(gid.x), i32(lid.x), i32(len(src))
state = u64(gid.x + 1) * 0x9e3779b97f4a7c15
u, v, w = src[i], own[{self.own.text}], a"""

        def run(t):
            t.arrays.update(mine=constant(np.zeros(t.count * LOCAL)), ours=constant(np.zeros(t.count + self.block)))
            t.names.update(u=t.load("src", t.gid), v=t.load("own", self.own.run(t)), w=t.names["a"], offers=[], tickets=0)
            t.names["state"] = (t.gid + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            t.arrays["sums"] = np.zeros(t.arrays["acc"].shape, np.longdouble)  # as near to an exact sum as NumPy gets
            body.run(t)
            t.arrays["acc"] += t.arrays["sums"]
            if t.names["offers"]:
                places, values = zip((t.gid, t.arrays["acc"]), *t.names["offers"], strict=True)
                t.arrays["acc"][:] = model.extreme(self.combine, t.gid[:, None] == np.concatenate(places), np.hstack(values))

        return Part("\n".join([*self.funcs, header, body.text, "end"]), run)


class Program:
    """`main(x, y, z, s)` gives a loss. `derivatives` gives the model's, along some directions."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.block = rng.choice([1, 8, 32, 48, 64])
        self.count = rng.choice([self.block, 2 * self.block, 2 * self.block, self.block + 5])
        self.is_unordered = rng.random() < 0.02
        writers = [KernelWriter(rng, f"k{k}", self.count, self.block, self.is_unordered) for k in range(rng.randint(1, 2))]
        kernels = [writer.kernel() for writer in writers]
        self.steps = rng.choice([1, 1, 2, 3])
        self.step = [self.launch(f"k{k}", kernel, rng.sample(ARRAYS, 3)) for k, kernel in enumerate(kernels)]
        self.step += rng.sample(HOST_STATEMENTS, rng.randint(0, 2))
        self.text = "\n".join(kernel.text for kernel in kernels) + MAIN.format(self.steps, "\n".join(part.text for part in self.step))
        numbers = np.random.default_rng(seed)
        self.inputs = [numbers.uniform(-1, 1, (1 + model.DIRECTIONS, size)) for size in (*[self.count] * 3, 1)]

    def launch(self, name, kernel, roles):
        def run(host):
            arrays = dict(zip(("src", "own", "acc"), (host[role] for role in roles), strict=True))
            threads = Threads(self.count, self.block, arrays, host["backward"])
            threads.names["a"] = np.repeat(host["a"], self.count, axis=1)
            kernel.run(threads)

        return Part(f"fill tickets, 0\nlaunch {name}(a, {', '.join(roles)}, tickets) threads len(x)", run)

    def loss(self, backward=False):
        """The loss, and its derivative along each direction that `inputs` holds."""
        host = dict(zip((*ARRAYS, "a"), (values.copy() for values in self.inputs), strict=True), backward=backward)
        with np.errstate(invalid="ignore"):
            for part in self.step * self.steps:
                part.run(host)
        mixed = model.multiply(host["x"], host["y"]) + host["z"] + constant(np.arange(self.count))
        return UNARY["sin({0})"](mixed).sum(axis=1) + host["a"][:, 0]


HOST_STATEMENTS = [
    Part("swap x, y", lambda host: host.update(x=host["y"], y=host["x"])),
    Part("copy z, x", lambda host: host.update(z=host["x"].copy())),
    Part("fill z, a", lambda host: host.update(z=host["a"] + 0 * host["z"])),
    Part("a = sin(a + y[0])", lambda host: host.update(a=UNARY["sin({0})"](host["a"] + host["y"][:, :1]))),
    Part("x[0] = a * z[0]", lambda host: np.copyto(host["x"][:, :1], model.multiply(host["a"], host["z"][:, :1]))),
]
MAIN = """
kernel measure(x: in f64[], y: in f64[], z: in f64[], total: inout f64[])
total[0] += sin(x[gid.x] * y[gid.x] + z[gid.x] + gid.x)
end

host main(x: inout f64[], y: inout f64[], z: inout f64[], s: in f64[]) -> (loss: f64)
a = s[0]
tickets = alloc u32[1]
total = alloc f64[1]
for step in 0, {}
{}
end
launch measure(x, y, z, total) threads len(x)
return total[0] + a
end
"""
