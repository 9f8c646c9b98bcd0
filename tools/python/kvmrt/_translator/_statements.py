"""Statements. An `if` on known values is decided here."""

import ast

from . import _assignments, _expressions, _loops
from ._constants import code_of, items_of
from ._scope import Scope
from ._text import Text
from ._values import Code, Group, Known, commas


def block(scope: Scope, statements: list[ast.stmt]) -> bool:
    """Gives False if it always jumps away. What follows the jump is not translated."""
    return all(_statement(scope, statement) for statement in statements)


def branch(scope: Scope, statements: list[ast.stmt]) -> bool:
    """A block that may not run."""
    before = scope.list_stand_ins()
    goes_on = block(scope, statements)
    scope.forget_stand_ins(before)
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
        case ast.While() | ast.For():
            return _loops.loop(scope, node)
        case ast.Break() | ast.Continue():
            _loops.jump(scope, node)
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
    while len(rest) == 1 and isinstance(clause := rest[0], ast.If):
        test = _expressions.value(scope, clause.test)
        holds = _expressions.truth(test)
        if holds is None:
            scope.emit(scope.at(clause), "else if " if is_open else "if ", code_of(scope, test))
            is_open = True
            goes_on |= branch(scope, clause.body)
        rest = clause.body if holds else clause.orelse
    if is_open and rest:
        scope.emit(scope.at(rest[0]), "else")
    goes_on |= branch(scope, rest) if is_open else block(scope, rest)
    if is_open:
        scope.emit(scope.at(node), "end")
    return goes_on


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
    for code in value.items if isinstance(value, Group) else [value]:
        if isinstance(code, Code):
            scope.emit(code.place, code)
