"""Statements. Loops stay loops, and only an `if` on known values is decided here."""

import ast

from .. import _habits
from . import _assignments, _expressions
from ._constants import code_of, items_of
from ._scope import Scope
from ._text import Text
from ._values import ArrayName, Code, Group, Known, Value, commas


def block(scope: Scope, statements: list[ast.stmt]) -> bool:
    """Gives False if it always jumps away. What follows the jump is not translated."""
    return all(_statement(scope, statement) for statement in statements)


def _branch(scope: Scope, statements: list[ast.stmt]) -> bool:
    """A block that may not run. Behind it, a name that has no register there is unassigned again."""
    before = set(scope.stand_ins)
    goes_on = block(scope, statements)
    for name in scope.stand_ins - before:
        scope.bindings.pop(name, None)
    return goes_on


def _statement(scope: Scope, node: ast.stmt) -> bool:
    place = scope.at(node)
    match node:
        case ast.Assign():
            _assignments.assignment(scope, node)
        case ast.AnnAssign():
            _assignments.annotated(scope, node)
        case ast.AugAssign():
            _assignments.augmented(scope, node)
        case ast.If():
            return _if(scope, node)
        case ast.While() | ast.For() if node.orelse:
            raise place.error("a loop's else cannot be used in a kernel", "set a flag before the break")
        case ast.While():
            _while(scope, node)
        case ast.For():
            _for(scope, node)
        case ast.Break() | ast.Continue():
            scope.emit(place, "break" if isinstance(node, ast.Break) else "continue")
            return False
        case ast.Return():
            _return(scope, node)
            return False
        case ast.Assert():
            _assert(scope, node)
        case ast.Expr():
            _effect(scope, node.value)
        case ast.Pass():
            pass
        case _:
            raise _expressions.unsupported(place)
    return True


def _if(scope: Scope, node: ast.If) -> bool:
    """A chain of `elif` stays flat, so that it does not count as nesting."""
    rest: list[ast.stmt] = [node]
    is_open = goes_on = False
    while len(rest) == 1 and isinstance(branch := rest[0], ast.If):
        test = _expressions.value(scope, branch.test)
        holds = _expressions.truth(test)
        if holds is None:
            scope.emit(scope.at(branch), "else if " if is_open else "if ", code_of(scope, test))
            is_open = True
            goes_on |= _branch(scope, branch.body)
        rest = branch.body if holds else branch.orelse
    if is_open and rest:
        scope.emit(scope.at(rest[0]), "else")
    goes_on |= _branch(scope, rest) if is_open else block(scope, rest)
    if is_open:
        scope.emit(scope.at(node), "end")
    return goes_on


def _while(scope: Scope, node: ast.While) -> None:
    place, test = scope.at(node), _expressions.value(scope, node.test)
    holds = _expressions.truth(test)
    if holds is not False:
        scope.emit(place, *(["loop"] if holds else ["while ", code_of(scope, test)]))
        _branch(scope, node.body)
        scope.emit(place, "end")


def _range(scope: Scope, node: ast.For) -> list[Value]:
    call = node.iter
    callee = _expressions.value(scope, call.func if isinstance(call, ast.Call) else call)
    if not isinstance(call, ast.Call) or not isinstance(callee, Known) or callee.object is not range:
        text = scope.at(call).text
        if isinstance(callee, ArrayName):
            hint = f"a kernel is one thread: write i = k.index(), and call it with over={text}.shape"
        else:
            hint = f"write for i in range(len({text})), and index it"
        if isinstance(call, ast.Call):
            hint = _habits.FIXES.get(callee.place.text.rpartition(".")[2], "write for i in range(n)")
        raise scope.at(call).error("a for loop in a kernel goes over range(...)", hint)
    bounds = _expressions.values(scope, call.args)
    if call.keywords or not 1 <= len(bounds) <= 3:
        raise scope.at(call).error("range takes 1 to 3 numbers")
    return bounds if len(bounds) > 1 else [Known(scope.at(call), 0), *bounds]


def _is_only_a_counter(scope: Scope, name: str) -> bool:
    """Whether the name lives as kasm's counters do: read-only, and inside loops that do not hold each other."""
    loops = [node for node in scope.nodes if isinstance(node, ast.For) and getattr(node.target, "id", None) == name]
    uses = [node for node in scope.nodes if isinstance(node, ast.Name) and node.id == name]
    inside = [use for use in uses if any(_is_in_body(use, loop) for loop in loops)]
    is_read_only = all(isinstance(use.ctx, ast.Load) for use in inside)
    return name not in scope.parameters and is_read_only and len(inside) + len(loops) == len(uses)


def _is_in_body(node: ast.expr, loop: ast.For) -> bool:
    first = loop.body[0]
    return (first.lineno, first.col_offset) <= (node.lineno, node.col_offset) and node.lineno <= (loop.end_lineno or 0)


def _for(scope: Scope, node: ast.For) -> None:
    place, bounds, target = scope.at(node), _range(scope, node), node.target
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
    _branch(scope, node.body)
    scope.emit(place, "end")


def _return(scope: Scope, node: ast.Return) -> None:
    place = scope.at(node)
    value = _expressions.value(scope, node.value) if node.value else None
    if value is None or (isinstance(value, Known) and value.object is None):
        scope.returns.append(None)
        scope.emit(place, "return")
        return
    if scope.source is scope.unit.open_sources[0]:
        raise place.error("a kernel returns nothing", "write the result to an array, as in out[0] = ...")
    if isinstance(value, Code) and value.results > 1:
        value = _assignments.evaluated(scope, value)
    elif isinstance(value, Known) and isinstance(value.object, tuple):
        value = Group(value.place, items_of(scope, value) or ())
    scope.returns.append(value)
    results = value.items if isinstance(value, Group) else [value]
    if isinstance(value, Group) and len(results) < 2:
        raise value.place.error("a tuple that a func returns has at least 2 items", "return the item itself")
    scope.emit(place, "return ", *commas(code_of(scope, result) for result in results))


def _assert(scope: Scope, node: ast.Assert) -> None:
    if isinstance(node.test, ast.Tuple):
        raise scope.at(node.test).error("a tuple is always true", 'leave out the brackets: assert condition, "text"')
    test = _expressions.value(scope, node.test)
    if _expressions.truth(test):
        return
    parts: list[str | Code] = ["assert ", code_of(scope, test)]
    if node.msg:
        text = Text(scope)
        text.add(node.msg)
        parts += (", ", *text.parts())
    scope.emit(scope.at(node), *parts)


def _print(scope: Scope, node: ast.Call) -> None:
    separator = " "
    for keyword in node.keywords:
        given = _expressions.value(scope, keyword.value)
        words = given.object if isinstance(given, Known) and isinstance(given.object, str) else None
        if keyword.arg == "sep" and words is not None:
            separator = words
        elif keyword.arg != "flush" and (keyword.arg, words) != ("end", "\n"):
            raise scope.at(keyword).error("print in a kernel writes one whole line", "it takes only sep=")
    text = Text(scope)
    for position, argument in enumerate(node.args):
        text.add_words(separator if position else "", scope.at(node))
        text.add(argument)
    scope.emit(scope.at(node), "print ", *text.parts())


def _effect(scope: Scope, node: ast.expr) -> None:
    if isinstance(node, ast.Constant):
        return
    callee = _expressions.value(scope, node.func) if isinstance(node, ast.Call) else None
    if isinstance(node, ast.Call) and isinstance(callee, Known) and callee.object is print:
        _print(scope, node)
        return
    value = _expressions.value(scope, node)
    if not callee:
        hint = "an assignment is written with one =" if isinstance(node, ast.Compare) else "assign it, or leave it out"
        raise value.place.error("this value is not used", hint)
    if isinstance(value, Code):
        scope.emit(value.place, value)
