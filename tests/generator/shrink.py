"""Makes a failing kernel as small as it can be while it still fails in the same way.

A cut never parts a group, so the kernel stays free of races and gains no trap. One that leaves a register unassigned or a
barrier divergent is refused by every configuration alike, which is another way of failing, and so is undone.
"""

from collections.abc import Callable, Iterator

from .tree import Exit, For, Group, If, Kernel, Loop, Statement, flatten, reachable

Body = list[Statement]


def free_bodies(kernel: Kernel) -> Iterator[Body]:
    """The lists whose statements stand each on its own, outermost first."""
    for function in reversed(reachable(kernel.entry)):
        yield function.body
        for statement in flatten(function.body):
            if isinstance(statement, If):
                yield from (body for _, body in statement.arms)
            elif isinstance(statement, Loop | For):
                yield statement.body


def attempt(body: Body, start: int, stop: int, replacement: Body, fails: Callable[[], bool]) -> bool:
    cut = body[start:stop]
    body[start:stop] = replacement
    if fails():
        return True
    body[start : start + len(replacement)] = cut
    return False


def cut_runs(body: Body, fails: Callable[[], bool]) -> bool:
    """From the end, so that uses go before their definitions."""
    changed = False
    length = len(body)
    while length:
        for stop in range(len(body), 0, -length):
            changed |= attempt(body, max(stop - length, 0), stop, [], fails)
        length //= 2
    return changed


def unwrapped(statement: Statement) -> list[Body]:
    """What could stand in place of a branch or a loop: one of its bodies. A guard's body is safe only inside it."""
    if not isinstance(statement, Group):
        return []
    last = statement.statements[-1]
    if isinstance(last, If | For) and last.is_guard:
        return []
    if isinstance(last, If):
        return [list(body) for _, body in last.arms]
    if isinstance(last, Loop | For) and not any(isinstance(inner, Exit) for inner in flatten(last.body)):
        return [list(last.body)]
    return []


def unwrap(body: Body, fails: Callable[[], bool]) -> bool:
    changed = False
    for place in reversed(range(len(body))):
        changed |= any(attempt(body, place, place + 1, inner, fails) for inner in unwrapped(body[place]))
    return changed


def shrink(kernel: Kernel, fails: Callable[[], bool]) -> None:
    """Changes the kernel in place. `fails` tries it as it then stands."""
    changed = True
    while changed:
        changed = False
        for body in free_bodies(kernel):
            changed |= cut_runs(body, fails) | unwrap(body, fails)
