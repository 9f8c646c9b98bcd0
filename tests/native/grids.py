"""Random kernels in the idioms of GPU code: edges that are clamped, wrapped or mirrored, strided loops, tiles between
barriers, local arrays, atomics and bytes. Each must give on every configuration what the interpreter gives
without the optimiser."""

import argparse
import functools
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from conformance.machine import SKIPPED, Machine

BATCH = 8
LARGE = 17_000  # threads
PLACES = 70  # of the arrays that atomics update
BLOCKS = [
    (256, 1),
    (64, 1),
    (32, 8),
    (16, 16),
    (8, 8),
    (32, 1),
    (128, 1),
    (48, 2),
    (100, 1),
    (32, 4),
    (16, 4),
    (1024, 1),
    (80, 1),
    (24, 3),
]
WIDTHS = [1, 7, 31, 64, 100, 128, 190, 256, 300, 517]
NARROW = ["u8", "i8", "u16", "i16", "u8x4", "u8x2", "u8x3", "i16x2"]
WIDE = ["u32", "i32", "f32", "f64", "f16", "bf16", "u64", "f32x2", "f32x3", "f32x4", "f64x2", "u32x4"]
STANDARD = ("cpu:interp", {"KVM_SKIP_PASSES": "all"})
CONFIGURATIONS = [
    ("cpu:interp", {}),
    ("cpu:native", {}),
    ("cpu:native", {"KVM_SPECIALISE_AFTER": "1"}),
    ("cpu:native", {"KVM_CPU_ISA": "avx2"}),
    ("cpu:native", {"KVM_CPU_ISA": "avx2", "KVM_NATIVE_WIDE": "1"}),
]


def scalar_of(element):
    return element.partition("x")[0]


def components_of(element):
    return [f".{name}" for name in "xyzw"[: int(element.partition("x")[2] or 0)]] or [""]


def register_of(element):
    scalar = scalar_of(element)
    return scalar if scalar.endswith("64") else {"u": "u32", "i": "i32"}.get(scalar[0], "f32")


class Kernel:
    def __init__(self, seed, number):
        self.rng = rng = random.Random(f"{seed} {number}")
        self.name = f"k{number}"
        self.block = rng.choice(BLOCKS)
        self.threads = self.block[0] * self.block[1]
        self.cooperates = rng.random() < 0.35
        self.is_narrow = rng.random() < 0.3
        self.int = rng.choice(["i32", "u32"])
        self.width, self.height = rng.choice(WIDTHS), rng.choice([1, 3, 9, 20])
        if self.cooperates:
            self.width, self.height = (
                -(-n // b) * b for n, b in zip((self.width, self.height), self.block, strict=True)
            )
        # A large launch that does not ask for its blocks is laid out in rows.
        self.is_large = not self.cooperates and self.width > 7 and rng.random() < 0.15
        self.lane = "gid.x % 32" if self.is_large else "lane"
        if self.is_large:
            self.height += LARGE // self.width
        self.sources = [rng.choice(NARROW if self.is_narrow else NARROW + WIDE) for _ in range(2)]
        self.result = rng.choice(NARROW if self.is_narrow else NARROW + WIDE[:4] + WIDE[7:])
        self.has_local, self.has_sum = rng.random() < 0.2, rng.random() < 0.2
        self.indices = ["x", "x", "x", "y", "t"]
        self.lines, self.names, self.depth = [], 0, 1
        self.statements(rng.randint(2, 5), loops=0, is_uniform=True)
        self.store()

    def say(self, line, then=0):
        self.depth -= line in ("end", "else")
        self.lines.append("    " * self.depth + line)
        self.depth += then

    def let(self, value):
        self.names += 1
        self.say(f"v{self.names}: {self.int} = {value}")
        return f"v{self.names}"

    def index(self):
        """An integer of any size, which mostly rises evenly."""
        rng, i = self.rng, self.rng.choice(self.indices)
        near_end = (1 << (31 if self.int == "i32" else 32)) - rng.randint(1, 300)
        period = rng.choice([8, 16, 32, 40, 56, 64, 100, 256])
        return rng.choice([
            i, i, f"{i} + {rng.randint(1, 5)}", f"{i} - {rng.randint(1, 5)}", f"{i} + {rng.choice(self.indices)}",
            f"{i} * {rng.choice([2, 3, 4, 33])}", f"n - 1 - {i}", f"{i} + {near_end}", f"{i} // {period}",
            f"{i} % {period}", f"{i} // m", f"{i} % m", f"{i} >> {rng.randint(3, 6)}", f"{i} & (m - 1)",
            f"{i} & {period - 1}", f"{self.int}({self.lane} >> 4)", f"{self.int}({self.lane} & 15)", f"{self.int}(gid.x >> 5)",
            f"{self.int}(gid.x % {period})", f"t ^ {rng.choice([1, 5, 32])}",
        ])  # fmt: skip

    def within(self, limit, value=None):
        i = self.let(value or self.index())
        kind = self.rng.randrange(7)
        if kind == 0:
            return self.let(f"{i} % {limit}")
        if kind == 1:
            return self.let(f"{i} if {i} >= 0 and {i} < {limit} else {limit} - 1")
        if kind == 2:
            self.say(f"if {i} >= {limit}", 1)
            self.say(f"{i} = {self.rng.choice([0, f'{i} - {limit}', f'2 * {limit} - 2 - {i}'])}")
            self.say("end")
        if kind == 3:
            i = self.let(f"abs({i})" if self.int == "i32" else f"select({i} == 0, {limit}, {i}) - 1")
        return self.let(f"min(max({i}, 0), {limit} - 1)")

    def condition(self):
        rng = self.rng
        if rng.random() < 0.25:
            return f"(acc & {rng.choice([1, 6])}) == 0"
        other = rng.choice(["n", "m", "0", "1", "16", "n - 1", "100", self.index()])
        first = f"({self.let(self.index())}) {rng.choice(['<', '<=', '>', '>=', '==', '!='])} ({other})"
        return first if rng.random() < 0.8 else f"{first} {rng.choice(['and', 'or'])} {self.condition()}"

    def mix(self, value):
        rng = self.rng
        if not self.is_narrow:
            self.say(f"acc = acc * 31 + {value}")
            return
        value = self.let(value)
        other = self.let(f"{self.int}({self.load(0)[0]})") if rng.random() < 0.5 else str(rng.randint(1, 200))
        part = rng.choice([
            f"{value} * {rng.randint(2, 70)}", f"min({value}, {other})", f"max({value} - {other}, 3)",
            f"({value} + {other}) >> {rng.randint(1, 4)}", f"{self.int}({value} - {other} < 9)", f"{value} ^ {other}",
            f"{self.int}(({value} - {other} | 1) == 3)", f"abs({value} - {other})", f"({value} * {other}) >> 7",
            f"{value} << {rng.randint(1, 9)}",
        ])  # fmt: skip
        if rng.random() < 0.3:
            part = self.let(f"{rng.choice(['min', 'max'])}({value} - {other}, {other} - {value} * 2)")
            self.say(f"if {value} > {other} + 50", 1)
            self.say(f"{part} = {self.int}(a0[y, x]{components_of(self.sources[0])[0]})")
            self.say("end")
        self.say(f"acc = acc + ({part})")

    def place(self, column=None):
        return self.within("rows", f"y + {self.rng.randint(0, 2)} - 1"), self.within("n", column)

    def load(self, number, place=None):
        row, column = place or self.place()
        self.names += 1
        self.say(f"e{self.names} = a{number}[{row}, {column}]")
        parts = [f"e{self.names}{part}" for part in components_of(self.sources[number])]
        return parts if self.rng.random() < 0.6 else self.rng.sample(parts, self.rng.randint(1, len(parts)))

    def statements(self, count, loops, is_uniform):
        known = len(self.indices)
        for _ in range(count):
            kinds = [self.read, self.read, self.reread, self.use_index]
            kinds += [self.rng.choice([self.count, self.count, self.crowd])]
            kinds += [self.use_local] * 2 * self.has_local + [self.add_terms] * 2 * self.has_sum
            kinds += [self.survive] * (not self.cooperates or (loops > 0 and not is_uniform))
            kinds += [self.branch, self.loop] * (self.depth < 4 and len(self.lines) < 60)
            kinds += [self.jump] * (not is_uniform and (loops > 0 or not self.cooperates))
            kinds += [self.exchange, self.exchange, self.tree, self.collective] * (is_uniform and self.cooperates)
            self.rng.choice(kinds)(loops, is_uniform)
        del self.indices[known:]

    def read(self, *_):
        for part in self.load(self.rng.randrange(2)):
            self.mix(f"{self.int}({part})")

    def reread(self, *_):
        """Once the lengths are constants, the two arrays share an index that outlives other work."""
        place = self.place("x + 1")
        self.mix(f"{self.int}({self.load(0, place)[0]})")
        self.count()
        self.mix(self.within("n", "x - 1"))
        self.mix(f"{self.int}({self.load(1, place)[0]})")

    def use_index(self, *_):
        self.indices.append(
            self.within(self.rng.choice(["n", "m"])) if self.rng.random() < 0.7 else self.let(self.index())
        )
        self.mix(self.indices[-1])

    def count(self, *_):
        place = self.within(PLACES, self.rng.choice([None, "m"]))
        self.say(self.rng.choice([f"counts[{place}] += u32(acc)", f"atomic.max peaks[{place}], acc"]))

    def add_terms(self, *_):
        term = "f32(acc & 1023)"
        target, terms = self.rng.choice([("", f"vec({term}, 0.5, {term} * 3)"), (".y", term)])
        self.say(f"sums[{self.within(PLACES)}]{target} += {terms}")

    def use_local(self, *_):
        self.say(f"own[{self.within(5, self.rng.choice([None, 'm', 'acc']))}] = acc + x")
        self.mix(f"own[{self.within(5, self.rng.choice([None, 'm', 'acc']))}]")

    def crowd(self, *_):
        """A loop that carries so many registers that the group shrinks."""
        self.names += 1
        wide = f"w{self.names}"
        self.say(f"{wide} = u64x4(u64(acc + x))")
        self.say(f"for c{self.names} in 0, m // 32", 1)
        self.say(f"{wide} = {wide}.yzwx * 3 + {wide} + vec(1, 2, 3, 4)")
        self.say("end")
        self.mix(f"{self.int}({wide}.x ^ {wide}.w)")

    def survive(self, loops, is_uniform):
        """A value that only the threads which go on have assigned."""
        self.say(f"if {self.condition()}", 1)
        self.read()
        value = self.let(self.index())
        self.say("else", 1)
        self.say(self.rng.choice(self.jumps(0 if is_uniform else loops)))
        self.say("end")
        self.indices.append(self.let(f"{value} {self.rng.choice(['>> 4', '>> 5', '^ 5', '+ 1'])}"))
        self.mix(self.indices[-1])

    def branch(self, loops, _):
        self.say(f"if {self.condition()}", 1)
        self.statements(self.rng.randint(1, 2), loops, False)
        if self.rng.random() < 0.4:
            self.say("else", 1)
            self.statements(1, loops, False)
        self.say("end")

    def loop(self, _, is_uniform):
        rng = self.rng
        self.names += 1
        counter, end = f"c{self.names}", (1 << (31 if self.int == "i32" else 32)) - 1
        level = [f"0, {rng.randint(1, 5)}", "0, m // 16", "3, 0, -1"]
        strided = [
            f"t, n * 9, {self.threads}",
            f"{self.int}({self.lane} >> 4), 7, 2",
            f"x, n * 3, {self.int}(gdim.x)",
            "x, n + 40, m",
        ]
        strided += [f"t + {end - 1500}, {end - rng.choice([0, 600])}, 500", "x % 4, 5"]
        strided += ["x + n, n // 2, -200", f"t + 900, {rng.choice([0, 300])}, -400"]
        bounds = rng.choice(level if self.depth > 2 else level + strided)
        self.say(f"for {counter}: {self.int} in {bounds}", 1)
        self.indices += [counter, counter]
        is_uniform &= bounds in level
        self.statements(rng.randint(1, 3), int(not (is_uniform and self.cooperates)), is_uniform and self.cooperates)
        del self.indices[-2:]
        self.say("end")

    def jumps(self, loops):
        return ["break", "continue"] * loops + ["return"] * (not self.cooperates)

    def jump(self, loops, _):
        self.say(f"{self.rng.choice(self.jumps(loops))} if {self.condition()}")

    def exchange(self, *_):
        across = f"{self.int}(lid.x * {self.block[1]} + lid.y)"
        self.say(f"tile[{self.rng.choice(['t', across, f'{self.threads - 1} - t'])}] = acc")
        self.say("barrier")
        for _ in range(self.rng.randint(1, 2)):
            self.mix(f"tile[{self.within(self.threads, self.rng.choice([None, across, 't + 1', 't - 1']))}]")
        self.say("barrier")

    def tree(self, *_):
        self.say("tile[t] = acc")
        for reach in self.rng.sample([r for r in (64, 24, 16, 4, 1) if 2 * r <= self.threads], 2):
            self.say("barrier")
            self.say(f"if t < {reach}", 1)
            self.say(self.rng.choice([f"tile[t] = tile[t] + tile[t + {reach}]", f"acc += tile[t + {reach}]"]))
            self.say("end")
        self.say("barrier")
        self.mix("tile[t % 4]")
        self.say("barrier")

    def collective(self, *_):
        operation = self.rng.choice(["warp.add", "warp.max", "block.add", "block.min"])
        self.mix(self.rng.choice([f"{operation}(acc)", f"{self.int}({operation}(f32(acc & 0xffff) * 0.37))"]))

    def store(self):
        rng, parts = self.rng, components_of(self.result)
        column = rng.choice(["x", "x", "x", "(n - 1 - x) * 2", "x * 2 + 1", "n - 1 - x", "(x + 3) % n"])
        shift = rng.choice([0, 3, 8])
        values = [f"{register_of(self.result)}((acc + {k * 77}) >> {shift})" for k in range(len(parts))]
        if len(parts) > 1 and rng.random() < 0.8:
            self.say(f"out[y, {column}] = vec({', '.join(values)})")
        else:
            self.say(f"out[y, {column}]{parts[-1]} = {values[-1]}")

    def source(self):
        a, b = self.sources
        parameters = f"a0: in {a}[,], a1: in {b}[,], out: inout {self.result}[,], m: {self.int}"
        parameters += f", counts: inout u32[], peaks: inout {self.int}[], sums: inout f32x3[]"
        lid = [f"gid.{x} % {n}" if self.is_large else f"lid.{x}" for x, n in zip("xy", self.block, strict=True)]
        size, period = f"{self.height}, {self.width}", self.rng.choice([3, 32, 64, 77, 128])
        return "\n".join([
            f"kernel {self.name}({parameters}) block {self.block[0]}, {self.block[1]}",
            *([f"    shared tile: {self.int}[{self.threads}]"] * self.cooperates),
            *([f"    local own: {self.int}[5]"] * self.has_local),
            f"    x = {self.int}(gid.x)",
            f"    y = {self.int}(gid.y)",
            f"    t = {self.int}({lid[1]} * {self.block[0]} + {lid[0]})",
            f"    rows = {self.int}(len(a0))",
            f"    n = {self.int}(len(a0, 1))",
            f"    acc: {self.int} = 0",
            *self.lines,
            "end",
            f"host run_{self.name}()",
            f"    a0 = alloc {a}[{size}]",
            f"    a1 = alloc {b}[{size}]",
            f"    out = alloc {self.result}[{size} * 2]",
            f"    counts = alloc u32[{PLACES}]",
            f"    peaks = alloc {self.int}[{PLACES}]",
            f"    sums = alloc f32x3[{PLACES}]",
            f"    call fill_{a}(a0, 1)",
            f"    call fill_{b}(a1, 2)",
            f"    launch {self.name}(a0, a1, out, {period}, counts, peaks, sums) threads {self.width}, {self.height}",
            f"    digest = call digest_{self.result}(out)",
            f"    for k in 0, {PLACES}",
            "        digest = digest * 31 + counts[k] + u32(peaks[k]) + bits.u32(dot(sums[k], vec(1, 2, 3)))",
            "    end",
            f'    print "{self.name} {{}}", digest',
            "end",
        ])  # fmt: skip


def helpers(element):
    """These run on the host, so that only the kernels under test are compiled."""
    parts = components_of(element)
    filled = [
        f"{register_of(element)}(((y * 977 + x * 4 + {k}) * 2654435761 + salt >> 13) % 40000)"
        for k in range(len(parts))
    ]
    digested = " + ".join(f"u32(i64(a[y, x]{part})) * {2 * k + 1}" for k, part in enumerate(parts))
    return f"""
host fill_{element}(a: inout {element}[,], salt: u32)
    for y in 0, len(a)
        for x in 0, len(a, 1)
            a[y, x] = {f"vec({', '.join(filled)})" if len(parts) > 1 else filled[0]}
        end
    end
end
host digest_{element}(a: in {element}[,]) -> u32
    digest: u32 = 0
    for y in 0, len(a)
        for x in 0, len(a, 1)
            digest = digest * 1000003 + {digested}
        end
    end
    return digest
end"""


def module(kernels):
    elements = sorted({element for kernel in kernels for element in (*kernel.sources, kernel.result)})
    calls = [f"    call run_{kernel.name}()" for kernel in kernels]
    return "\n".join(
        [*map(helpers, elements), *(kernel.source() for kernel in kernels), "host main()", *calls, "end", ""]
    )


def check(options, machines, numbers):
    """Reports each configuration's first difference."""
    text = module([Kernel(options.seed, number) for number in numbers])
    expected = machines[0].run_text(text)
    if expected.status or expected.stdout.count("\n") != len(numbers):
        return [f"kernels {numbers} do not run: {expected.stderr}"]
    reports = []
    for machine in machines[1:]:
        outcome = machine.run_text(text)
        wrong = [line.split()[0] for line in expected.stdout.splitlines() if line not in outcome.stdout.splitlines()]
        if wrong or outcome.status:
            reports.append(
                f"{machine.device} {machine.environment}: {wrong[:1]}, status {outcome.status} {outcome.stderr}"
            )
    return reports


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kvm", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--show", action="store_true", help="print the kernels' module and run nothing")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.count)
    if options.show:
        print(module([Kernel(options.seed, number) for number in numbers]))
        return 0
    machines = [
        Machine(options.kvm, device, 300, environment=settings) for device, settings in (STANDARD, *CONFIGURATIONS)
    ]
    if reason := next(filter(None, (machine.why_absent() for machine in machines)), None):
        print(reason)
        return SKIPPED
    failures = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        batches = [numbers[start : start + BATCH] for start in range(0, len(numbers), BATCH)]
        for reports in pool.map(functools.partial(check, options, machines), batches):
            failures += len(reports)
            for report in reports:
                print(report, flush=True)
    print(f"seed {options.seed}: {len(numbers)} kernels, {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
