"""Finds the instructions that one trip of a hot loop runs, in NVIDIA's or AMD's assembly.

A compiler unrolls a loop, keeps a copy with checks, and branches round rare code. So a trip is found by its work: it
is the shortest way round any loop that does what the source's trip does, such as two loads and sixteen fused
multiply-adds. A way that does the work of several trips counts as that many.
"""

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

Work = Mapping[str, int]  # how many instructions of each kind

# A kind of instruction: its pattern for NVIDIA, and for AMD.
KINDS = {
    "load": (r"^LDG(?!\S*STRONG)", r"^(global|buffer)_load"),
    "store": (r"^STG(?!\S*STRONG)", r"^(global|buffer)_store"),
    "atomic": (r"^(RED|REDG|ATOMG)\.", r"^(global|buffer)_atomic"),
    "shared_store": (r"^STS", r"^ds_write"),
    "shared_atomic": (r"^ATOMS", r"^ds_(add|inc)"),
    "barrier": (r"^BAR\.", r"^s_barrier"),
    "fma": (r"^FFMA", r"^v_fma"),
    "add": (r"^FADD", r"^v_add_f32"),
    "max": (r"^FMNMX", r"^v_max_f32"),
    "compare": (r"^FSETP", r"^v_cmpx?_\w+_f32"),
    "root": (r"^MUFU\.(SQRT|RSQ)", r"^v_(sqrt|rsq)_f32"),
    "exp": (r"^MUFU\.EX2", r"^v_exp_f32"),
    "random": (r"-0x61c88645", r"0x9e3779bb"),  # the generator's multiplier
}


@dataclass(frozen=True)
class Listing:
    instructions: list[str]  # without their predicates
    successors: list[list[int]]  # len(instructions) stands for the end
    patterns: Mapping[str, str]
    most_in_flight: Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Trip:
    instructions: float
    loads: float  # from the device's memory
    in_flight: int  # the most loads that have been issued and not yet waited for


def nvidia_in_flight(path: Sequence[str]) -> int:
    pending: list[set[str]] = []
    most = 0
    for instruction in path:
        registers = re.findall(r"\bR\d+", instruction)
        is_load = re.search(KINDS["load"][0], instruction)
        used = [n for n, results in enumerate(pending) if results & set(registers[bool(is_load) :])]
        del pending[: max(used, default=-1) + 1]
        if is_load:
            words = 4 if ".128" in instruction else 2 if ".64" in instruction.split()[0] else 1
            pending.append({f"R{int(registers[0][1:]) + k}" for k in range(words)})
            most = max(most, len(pending))
    return most


def parse_nvidia(text: str) -> Listing:
    """Takes what nvdisasm prints of one function."""
    lines: list[tuple[bool, str]] = []
    labels = {}
    for line in text.splitlines():
        if found := re.match(r"(\.L_x_\d+):", line):
            labels[found[1]] = len(lines)
        elif found := re.match(r"\s+/\*[0-9a-f]{4,}\*/\s+(@\S+\s+)?(.*?)\s*;", line):
            lines.append((bool(found[1]), found[2]))
    successors = []
    for at, (is_conditional, instruction) in enumerate(lines):
        if found := re.match(r"BRA\S*\s+(.*)`\((\.L_x_\d+)\)", instruction):
            successors.append([labels[found[2]]] + [at + 1] * (is_conditional or bool(found[1])))
        elif instruction.startswith(("EXIT", "RET")):
            successors.append([len(lines)] + [at + 1] * is_conditional)
        else:
            successors.append([at + 1])
    patterns = {kind: pair[0] for kind, pair in KINDS.items()}
    patterns["any_load"] = patterns["load"]
    return Listing([instruction for _, instruction in lines], successors, patterns, nvidia_in_flight)


def amd_in_flight(path: Sequence[str], any_load: str) -> int:
    vector = scalar = most = 0
    for instruction in path:
        if re.search(any_load, instruction):
            scalar += instruction.startswith("s_")
            vector += not instruction.startswith("s_")
        if found := re.search(r"vmcnt\((\d+)\)", instruction):
            vector = min(vector, int(found[1]))
        if "lgkmcnt(0)" in instruction:
            scalar = 0
        most = max(most, vector + scalar)
    return most


def parse_amd(text: str, scalar_load: str) -> Listing:
    """Takes RADV's assembly. `scalar_load` is the pattern of those scalar loads that read the kernel's arrays."""
    instructions: list[str] = []
    labels = {}
    for line in text.splitlines():
        if found := re.match(r"(BB\d+):", line):
            labels[found[1]] = len(instructions)
        elif found := re.match(r"\t(\w.*?)\s*;", line):
            instructions.append(found[1])
        elif found := re.match(r"\t\(then repeated (\d+) times\)", line):
            instructions += instructions[-1:] * int(found[1])
    successors = []
    for at, instruction in enumerate(instructions):
        if found := re.match(r"s_(c?)branch\w* (BB\d+)", instruction):
            successors.append([labels[found[2]]] + [at + 1] * bool(found[1]))
        else:
            successors.append([len(instructions) if instruction == "s_endpgm" else at + 1])
    patterns = {kind: pair[1] for kind, pair in KINDS.items()}
    patterns["any_load"] = f"{patterns['load']}|{scalar_load}"
    return Listing(instructions, successors, patterns, lambda path: amd_in_flight(path, patterns["any_load"]))


def loops_of(listing: Listing) -> Iterator[tuple[int, set[int]]]:
    """Each loop's first instruction, and all of its instructions."""
    predecessors: list[list[int]] = [[] for _ in range(len(listing.instructions) + 1)]
    for at, successors in enumerate(listing.successors):
        for successor in successors:
            predecessors[successor].append(at)
    for head, sources in enumerate(predecessors):
        pending, body = [source for source in sources if source > head], {head}
        while pending:
            if (at := pending.pop()) not in body:
                body.add(at)
                pending += predecessors[at]
        # A jump back from code that was moved out of line is no loop.
        if len(body) > 1 and 0 not in body:
            yield head, body


def shortest_way(listing: Listing, start: int, goal: int, allowed: set[int], work: Work) -> list[str] | None:
    """The fewest instructions from `start` to `goal` that do at least this work."""
    patterns = [re.compile(listing.patterns[kind]) for kind in work]
    does = {at: [bool(pattern.search(listing.instructions[at])) for pattern in patterns] for at in allowed}
    first = (start, tuple(work.values()))
    came_from, pending = {first: first}, [(0, first)]
    while pending:
        length, state = heapq.heappop(pending)
        at, left = state
        left = tuple(max(0, count - done) for count, done in zip(left, does[at], strict=True))
        if goal in listing.successors[at] and not any(left):
            way = [state]
            while way[-1] != first:
                way.append(came_from[way[-1]])
            return [listing.instructions[at] for at, _ in reversed(way)]
        for successor in listing.successors[at]:
            if successor != goal and successor in allowed and (successor, left) not in came_from:
                came_from[successor, left] = state
                heapq.heappush(pending, (length + 1, (successor, left)))
    return None


def describe(listing: Listing, way: Sequence[str], trips: int) -> Trip:
    loads = sum(bool(re.search(listing.patterns["any_load"], instruction)) for instruction in way)
    return Trip(len(way) / trips, loads / trips, listing.most_in_flight(way))


def trips_round(listing: Listing, work: Work) -> Iterator[Trip]:
    for head, body in loops_of(listing):
        held = [sum(bool(re.search(listing.patterns[kind], listing.instructions[at])) for at in body) for kind in work]
        most_trips = min(count // each for count, each in zip(held, work.values(), strict=True))
        for trips in range(max(most_trips, all(held)), 0, -1):
            if way := shortest_way(listing, head, head, body, {kind: trips * each for kind, each in work.items()}):
                yield describe(listing, way, trips)
                break


def hot_loop(listing: Listing, work: Work) -> Trip | None:
    """The cheapest trip of any loop that does this work."""
    return min(trips_round(listing, work), key=lambda trip: trip.instructions, default=None)


def whole_thread(listing: Listing, work: Work) -> Trip | None:
    """For a kernel without a hot loop: the way from its start to its end."""
    end = len(listing.instructions)
    way = shortest_way(listing, 0, end, set(range(end)), work)
    return describe(listing, way, 1) if way else None
