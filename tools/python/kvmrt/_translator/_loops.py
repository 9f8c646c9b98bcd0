"""Loops. One over range(...) stays a loop. One over a sequence is written out, since its items may differ in kind.

kasm can jump only out of a loop, so a trip that jumps becomes a loop that runs once:

    for d in (-1, 1):               broke = false
        if x[i + d] > 0:            loop
            break                       if x[i + -1] > 0
        n += 1                              broke = true
    else:                                   break
        n = 0                           end
                                        n += 1
                                        break
                                    end
                                    if not broke        the same, for 1
                                    if not broke        n = 0
"""

import ast

from . import _assignments, _expressions, _sequences, _statements
from ._constants import code_of
from ._scope import Loop, Scope, root_of
from ._values import ArrayName, Code, Known, Value, commas


def loop(scope: Scope, node: ast.For | ast.While) -> bool:
    """Gives False if it always jumps away."""
    place, start = scope.at(node), len(scope.lines)
    bounds = _range(scope, node.iter) if isinstance(node, ast.For) else None
    state = Loop(is_written_out=isinstance(node, ast.For) and not bounds, has_else=bool(node.orelse))
    scope.loops.append(state)
    goes_on = True
    if isinstance(node, ast.While):
        _while(scope, node)
    elif bounds:
        _count(scope, node, bounds)
    else:
        goes_on = _write_out(scope, node, state)
    scope.loops.pop()
    if not state.broke:
        return goes_on and _statements.block(scope, node.orelse)
    scope.lines.insert(start, Code(place, (state.broke, " = false")))
    if node.orelse:
        scope.emit(place, "if not ", state.broke)
        _statements.branch(scope, node.orelse)
        scope.emit(place, "end")
    return True


def jump(scope: Scope, node: ast.Break | ast.Continue) -> None:
    place, state, is_break = scope.at(node), scope.loops[-1], isinstance(node, ast.Break)
    if is_break and (state.is_written_out or state.has_else):
        state.broke = state.broke or scope.temporary("_broke")
        scope.emit(place, state.broke, " = true")
    scope.emit(place, "break" if is_break or state.is_written_out else "continue")
    state.jumps.append(scope.lines[-1])


def _while(scope: Scope, node: ast.While) -> None:
    place, test = scope.at(node), _expressions.value(scope, node.test)
    holds = _expressions.truth(test)
    if holds is not False:
        scope.emit(place, *(["loop"] if holds else ["while ", code_of(scope, test)]))
        _statements.branch(scope, node.body)
        scope.emit(place, "end")


def _range(scope: Scope, call: ast.expr) -> list[Value] | None:
    if not isinstance(call, ast.Call):
        return None
    callee = _expressions.value(scope, call.func)
    if not isinstance(callee, Known) or callee.object is not range:
        return None
    bounds = _expressions.values(scope, call.args)
    if call.keywords or not 1 <= len(bounds) <= 3:
        raise scope.at(call).error("range takes 1 to 3 numbers")
    return bounds if len(bounds) > 1 else [Known(scope.at(call), 0), *bounds]


def _is_only_a_counter(scope: Scope, name: str) -> bool:
    """Whether the name lives as kasm's counters do: read-only, and inside loops that do not hold each other."""
    uses = [node for node in scope.nodes if isinstance(node, ast.Name) and node.id == name]
    loops = [node for node in scope.nodes if isinstance(node, ast.For) and set(ast.walk(node.target)) & set(uses)]
    inside = [use for use in uses if any(_is_in_body(use, loop) for loop in loops)]
    is_read_only = all(isinstance(use.ctx, ast.Load) for use in inside)
    return name not in scope.parameters and is_read_only and len(inside) + len(loops) == len(uses)


def _is_in_body(node: ast.expr, loop: ast.For) -> bool:
    first, last_line = loop.body[0], loop.body[-1].end_lineno or 0
    return (first.lineno, first.col_offset) <= (node.lineno, node.col_offset) and node.lineno <= last_line


def _count(scope: Scope, node: ast.For, bounds: list[Value]) -> None:
    place, target = scope.at(node), node.target
    if not isinstance(target, ast.Name):
        raise scope.at(target).error("range gives one number at a time", "write a loop for each index")
    is_direct = _is_only_a_counter(scope, target.id)
    is_copied = not is_direct and target.id in scope.read_names
    counter = Code(scope.at(target), (scope.register(target.id) if is_direct else scope.temporary(target.id),))
    if is_direct:
        scope.bindings[target.id] = counter
    elif is_copied and target.id not in scope.bindings:
        # It may be read behind the loop, and the assembler cannot know that the loop runs. The sum has its type.
        bounds = [_assignments.evaluated(scope, bound) for bound in bounds]
        start, stop = (code_of(scope, bound) for bound in bounds[:2])
        _assignments.assign(scope, target, Code(place, (start, " + 0 * ", stop)))
    scope.emit(place, "for ", counter, " in ", *commas(code_of(scope, bound) for bound in bounds))
    if is_copied:
        _assignments.assign(scope, target, counter)
    _statements.branch(scope, node.body)
    scope.emit(place, "end")


def _items(scope: Scope, node: ast.For) -> list[Value]:
    """They are all evaluated before the first trip."""
    stores = (each for each in ast.walk(node) if isinstance(getattr(each, "ctx", None), ast.Store))
    changed = {getattr(root_of(each), "id", "") for each in stores if isinstance(each, ast.Subscript | ast.Attribute)}

    def prepare(sequence: Value) -> Value:
        if isinstance(sequence, Code) and sequence.length and (text := sequence.place.text) in changed:
            hint = f"write for i in range(len({text})), and index it"
            raise sequence.place.error(f"'{text}' is changed inside the loop over it", hint)
        return _assignments.evaluated(scope, sequence)

    return _sequences.iterated(scope, node.iter, prepare)


def _bind(scope: Scope, target: ast.expr, item: Value, counters: set[str]) -> None:
    """A name that only its loops use needs no register, so it can be a constant, a func or an array."""
    for part, value in _sequences.unpacked(scope, target, item):
        if isinstance(part, ast.Tuple | ast.List) and len(part.elts) > 1:
            vector = code_of(scope, value)._replace(results=len(part.elts))
            _bind(scope, part, _assignments.evaluated(scope, vector), counters)
        elif not isinstance(part, ast.Name) or part.id not in counters:
            _assignments.assign(scope, part, value)
        elif part.id in scope.partly_assigned and not isinstance(value, ArrayName):
            hint = "assign it to another name first, or change the original by its own name"
            raise scope.at(part).error(f"'{part.id}' is a copy of each item, so a change to it would be lost", hint)
        else:
            scope.bindings[part.id] = value


def _write_out(scope: Scope, node: ast.For, state: Loop) -> bool:
    place, items = scope.at(node), _items(scope, node)
    names = {each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)}
    counters = {name for name in names if _is_only_a_counter(scope, name)}
    with _sequences.copying(scope, len(items)):
        for item in items:
            guard, before = state.broke, scope.list_stand_ins()
            if guard:
                scope.emit(place, "if not ", guard)
            _bind(scope, node.target, item, counters)
            start, state.jumps = len(scope.lines), []
            goes_on = _statements.block(scope, node.body)
            is_last = not goes_on and not any(isinstance(line.place.node, ast.Continue) for line in state.jumps)
            if state.jumps and state.jumps[-1] is scope.lines[-1]:  # which only leads to the end of the trip
                del state.jumps[-1], scope.lines[-1]
                goes_on = True
            if state.jumps:
                scope.lines.insert(start, Code(place, ("loop",)))
                scope.lines += [Code(place, ("break",))] * goes_on + [Code(place, ("end",))]
            if guard:
                scope.emit(place, "end")
            if guard or state.jumps:
                scope.forget_stand_ins(before)
            if is_last:
                return False
    return True
