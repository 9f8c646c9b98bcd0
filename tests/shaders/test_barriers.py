"""Random control flow around barriers that nothing proves uniform, against threads that are Python generators.

    test_barriers.py DEVICE

The block agrees on `u`, which each thread loads for itself. Threads differ only in when they return.
"""

import json
import random
import sys
import unittest

import needs
from harness import Case

DEVICE = sys.argv[1]
THREADS, SHADERS, WORD = 40, 3 if DEVICE == "vulkan" else 12, 2**32
MOST_BARRIERS = 24  # lavapipe takes long to compile many more
HEAD = f"""#version 430
layout(local_size_x = {THREADS}) in;
layout(binding = 0) buffer X {{ uint x[]; }};
shared uint tile[{THREADS}];
void main() {{
uint me = gl_LocalInvocationID.x, u = x[me], sum = me;
"""


class Jump(Exception):
    pass


def generate(chance, depth=0, in_loop=False):
    """Statements, each as its text and a generator function that runs it in a thread."""
    kinds = ["exchange", "exchange", "step", "return"] + ["if", "if", "switch", "for"] * (depth < 3) + ["break", "continue"] * in_loop
    return [statement(chance, chance.choice(kinds), depth, in_loop) for _ in range(chance.randint(1 + 2 * (not depth), 4))]


def text_of(statements):
    return "".join(text + "\n" for text, _ in statements)


def run(statements, thread):
    for _, action in statements:
        yield from action(thread) or ()


def statement(chance, kind, depth, in_loop):
    n = chance.randrange(1, 8)
    count = {"if": 2, "switch": 3, "for": 1}.get(kind, 0)
    arms = [generate(chance, depth + 1, kind == "for" or (kind == "if" and in_loop)) for _ in range(count)]
    texts = [text_of(arm) for arm in arms]

    def exchange(t):
        t["tile"][t["me"]] = t["sum"]
        yield
        t["sum"] = (t["sum"] * 3 + t["tile"][(t["me"] + n) % THREADS]) % WORD
        yield

    def step(t):
        t["u"] = (t["u"] * 69069 + n) % WORD

    def jump(t):
        if t["sum"] % 8 == n if kind == "return" else t["u"] >> n & 1:
            raise Jump(kind)

    def loop(t):
        for _ in range(n % 3 + 1):
            try:
                yield from run(arms[0], t)
            except Jump as taken:
                if taken.args[0] == "return":
                    raise
                if taken.args[0] == "break":
                    break

    if kind == "exchange":
        return f"tile[me] = sum; barrier(); sum = sum * 3 + tile[(me + {n}) % {THREADS}]; barrier();", exchange
    if kind == "step":
        return f"u = u * 69069 + {n};", step
    if kind == "return":
        return f"if (sum % 8 == {n}) {{ x[me] = sum; return; }}", jump
    if kind == "if":
        return f"if ((u >> {n}) % 2 == 0) {{\n{texts[0]}}} else {{\n{texts[1]}}}", lambda t: run(arms[t["u"] >> n & 1], t)
    if kind == "switch":
        cases = "".join(f"{label}:\n{text}break;\n" for label, text in zip(["case 0", "case 1", "default"], texts, strict=True))
        return f"switch (u % 3) {{\n{cases}}}", lambda t: run(arms[t["u"] % 3], t)
    if kind == "for":
        return f"for (int k = 0; k <= {n % 3}; k++) {{\n{texts[0]}}}", loop
    return f"if ((u >> {n}) % 2 == 1) {kind};", jump


def expected(statements, u):
    tile = [0] * THREADS
    threads = [{"me": me, "u": u, "sum": me, "tile": tile} for me in range(THREADS)]
    running = [run(statements, thread) for thread in threads]
    while running:
        for thread in list(running):
            try:
                next(thread)
            except (StopIteration, Jump):
                running.remove(thread)
    return [thread["sum"] for thread in threads]


class Barriers(Case):
    def test_random_shaders(self):
        chance, wanted = random.Random(22), []
        includes = launches = ""
        for k in range(SHADERS):
            statements, u = [], chance.randrange(2**31)
            while not 4 <= text_of(statements).count("barrier") <= MOST_BARRIERS:
                statements = generate(chance)
            self.write(f"s{k}.comp", HEAD + text_of(statements) + "x[me] = sum;\n}\n")
            includes += f'include "s{k}.comp"\n'
            launches += f"fill x[{k}], {u}\nlaunch s{k}(x[{k}]) blocks 1\n"
            wanted.append(expected(statements, u))
        self.write("all.kasm", f"{includes}host main(x: inout u32[,])\n{launches}end\n")
        printed = self.kvm("all.kasm", "--device", DEVICE, "--entry", "main", f"x=zeros:{SHADERS}x{THREADS}").out
        for k, (got, want) in enumerate(zip(json.loads(printed.removeprefix("x = ")), wanted, strict=True)):
            self.assertEqual(got, want, f"s{k}.comp")


if __name__ == "__main__":
    needs.device(DEVICE)
    unittest.main(argv=sys.argv[:1])
