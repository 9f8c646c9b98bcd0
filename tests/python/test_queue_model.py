"""Random calls, views, reads, traps and garbage, from threads that share their arrays, against a model that runs in order.

A thread locks the arrays of one action only while it queues that, so work from all threads is in flight together.
"""

import argparse
import contextlib
import gc
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import kvmrt as k
import numpy as np

LENGTH, PART, ARRAYS, THREADS = 16, 8, 8, 4
SOURCE = """\
kernel mix(c: u32, x: in u32[], y: inout u32[], trap: u32, trips: u32)
    assert trap == 0, "trap {}", trap
    v = y[gid.x]
    for t in 0, trips
        v = v * 3 + x[gid.x] + c
    end
    y[gid.x] = v
end
host twice(c: u32, x: in u32[], y: inout u32[]) -> u32
    launch mix(c, x, y, 0, 2) threads len(y)
    y[0] += 1
    return y[1]
end
"""


class Slot:
    """An array and its model. `traps` holds those that it may raise: any of them, by the order of the threads."""

    def __init__(self, array):
        self.lock, self.array, self.values, self.traps = threading.Lock(), array, np.zeros(LENGTH, np.uint32), set()
        self.lent = None


class Game:
    def __init__(self, devices):
        self.vm, self.devices = k.VM(cpu_threads=2), devices
        self.modules = [self.vm.assemble(SOURCE, device=device) for device in devices]
        self.slots = [Slot(self.vm.zeros(LENGTH, np.uint32, device)) for device in (devices * ARRAYS)[:ARRAYS]]
        self.numbers, self.sprung, self.raised, self.synced = itertools.count(1), set(), set(), []

    @contextlib.contextmanager
    def raising(self, traps):
        try:
            yield
        except k.Trap as trap:
            number = int(trap.message.split()[-1])
            assert number in traps, (number, traps)
            self.raised.add(number)
        else:
            assert not traps, traps

    def launch(self, choose, x, y, trap=0):
        at, to, c, trips = choose.randrange(PART + 1), choose.randrange(PART + 1), choose.randrange(99), choose.choice([1, 40])
        if trap and not x.traps and not y.traps:
            self.sprung.add(trap)
            y.traps = {trap}
        y.traps = y.traps | x.traps
        waits = x.lent is not None or y.lent is not None
        with self.raising(y.traps if waits else ()):
            choose.choice(self.modules).mix(c, x.array[at : at + PART], y.array[to:][:PART], trap, trips, threads=PART)
        for _ in range(trips):
            y.values[to : to + PART] = y.values[to : to + PART] * 3 + x.values[at : at + PART] + np.uint32(c)

    def trap(self, choose, x, y):
        self.launch(choose, x, y, next(self.numbers))

    def call(self, choose, x, y):
        y.traps = y.traps | x.traps
        y.values = y.values * 9 + x.values * 4 + np.uint32(4 * 7)
        y.values[:1] += 1
        with self.raising(y.traps):
            assert choose.choice(self.modules).twice(7, x.array, y.array) == y.values[1]

    def fill(self, choose, x, y):
        y.array[...] = y.values[...] = choose.randrange(99)
        y.traps = set()

    def write(self, choose, x, y):
        start = choose.randrange(1, 4)
        with self.raising(y.traps):
            y.array[start:] = y.values[start:] = range(start, LENGTH)

    def assign(self, choose, x, y):
        y.traps = y.traps | x.traps
        with self.raising(y.traps if x.lent is not None or y.lent is not None else ()):
            y.array[:PART] = x.array[3 : 3 + PART]
        y.values[:PART] = x.values[3 : 3 + PART]

    def replace(self, choose, x, y):
        """The old array becomes garbage in a cycle, perhaps with work in flight."""
        if x.lent is None:
            garbage = [y.array[1:], y.lent]
            garbage.append(garbage)
            y.array, y.lent = self.vm.array(x.array, choose.choice(self.devices)), None
            y.values, y.traps = x.values.copy(), set(x.traps)

    def read(self, choose, x, y):
        start = choose.randrange(LENGTH)
        if y.lent is not None and not y.traps:
            assert y.lent.tolist() == y.values.tolist()
        with self.raising(y.traps):
            assert y.array[start:].tolist() == y.values[start:].tolist()

    def lend(self, choose, x, y):
        if y.lent is not None:
            y.lent = None
        elif y.array.__dlpack_device__() == (1, 0) and not y.traps:
            y.lent = np.from_dlpack(y.array)

    def collect(self, choose, x, y):
        gc.collect(1)

    def sync(self, *_):
        try:
            self.vm.sync()
        except k.Trap as trap:
            self.synced.append(int(trap.message.split()[-1]))
            return True
        return False

    def play(self, seed, steps):
        choose = random.Random(seed)
        weights = {self.launch: 40, self.trap: 2, self.call: 3, self.fill: 3, self.write: 4, self.assign: 4}
        weights |= {self.replace: 4, self.read: 10, self.lend: 1, self.collect: 1, self.sync: 0.5}
        for action in choose.choices(list(weights), list(weights.values()), k=steps):
            pair = choose.sample(range(ARRAYS), 2)
            with self.slots[min(pair)].lock, self.slots[max(pair)].lock:
                x, y = (self.slots[index] for index in pair)
                action(choose, x, y)
                if y.traps and choose.random() < 0.6:  # or errors would spread to every array
                    self.fill(choose, x, y)

    def check_end(self):
        """Every trap that ran has been raised, and none twice by a sync."""
        seen = set(self.raised)
        while self.sync():
            assert self.synced[-1] not in seen, self.synced[-1]
        assert len(set(self.synced)) == len(self.synced)
        assert seen | set(self.synced) == self.sprung, (seen, self.synced, self.sprung)
        for slot in self.slots:
            self.read(random.Random(0), slot, slot)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--games", type=int, default=4)
    parser.add_argument("--steps", type=int, default=400, help="for each thread of a game")
    parser.add_argument("devices", nargs="+")
    options = parser.parse_args()
    traps = 0
    for seed in range(options.seed, options.seed + options.games):
        print("seed", seed, flush=True)
        game = Game(options.devices)
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(game.play, range(seed * THREADS, (seed + 1) * THREADS), [options.steps] * THREADS))
        game.check_end()
        traps += len(game.sprung)
    assert traps, "no game had a trap"
    print(f"{options.games * THREADS * options.steps} actions and {traps} traps agree with the model")


if __name__ == "__main__":
    main()
