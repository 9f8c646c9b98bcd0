"""Tuples and lists, with Python's meaning. Their lengths are known, so whatever goes over one is written out.

    sum(w * x[i + d] for d, w in enumerate((0.25, 0.75)))       0 + 0.25 * x[i + 0] + 0.75 * x[i + 1]
    (a, b) < (c, d)                                             a < c if a != c else b < d

An item is text, which may then stand twice or not at all. So one that has an effect is refused, with the way out.
"""

import ast
import contextlib
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._source import Place
from . import _calls, _expressions, _functions, _library
from . import _values as v
from ._constants import code_of, items_of
from ._scope import Scope
from ._values import ArrayName, Code, Group, Known, Value, is_known, is_tuple

MAX_COPIES = 1024
_MAX_ARGUMENTS = 255  # of a func in kasm
_LOOP = "write a loop for each index, as in for i in range(n), and index with it"


def items(scope: Scope, value: Value) -> tuple[Value, ...] | None:
    """As items_of, and also for a tuple or list that is kept as a vector."""
    if isinstance(value, Code) and value.length:
        place = value.place
        return tuple(_expressions.component(scope, value, Known(place, n), place) for n in range(value.length))
    return items_of(scope, value)


def refuse_effects(scope: Scope, values: Sequence[Value]) -> None:
    for value in values:
        if effect := scope.unit.program.find_effect(value):
            hint = "assign its result on a line of its own, or write a for statement"
            raise effect.place.error(f"'{effect.place.text}' has an effect, so it cannot stand in this place", hint)


def refuse_shared_list(scope: Scope, value: Value, is_changed: bool) -> None:
    """Where a list gets a second name. Python would show a change under both, and here each name has a copy."""
    place = value.place
    if not isinstance(place.node, ast.Name) or not is_tuple(value):
        return
    if place.node.id in scope.partly_assigned or (is_changed and _kind(value) is list):
        hint = f"write list({place.text}) for a copy"
        raise place.error(f"the list '{place.text}' would be changed under two names, which a kernel cannot do", hint)


# ---- Iteration ----


def _check_count(scope: Scope, place: Place, count: int) -> None:
    if count * scope.unit.copies > MAX_COPIES:
        around = ", with the loops around it," * (scope.unit.copies > 1)
        raise place.error(f"'{place.text}'{around} gives more than {MAX_COPIES:,} items, too many to write out", _LOOP)


@contextlib.contextmanager
def copying(scope: Scope, count: int) -> Iterator[None]:
    """Around what is translated once for each of `count` items."""
    outer = scope.unit.copies
    scope.unit.copies *= count
    yield
    scope.unit.copies = outer


def _constant(value: Value) -> int:
    with contextlib.suppress(TypeError):
        if isinstance(value, Known):
            return operator.index(value.object)
    hint = "only a for statement over range(...) itself takes any bounds: write for i in range(n), or range(n - 1, -1, -1)"
    raise value.place.error(f"'{value.place.text}' must be a constant integer here", hint)


def _numbers(scope: Scope, place: Place, numbers: range) -> list[Value]:
    _check_count(scope, place, len(numbers[: MAX_COPIES + 1]))
    return [Known(place, number) for number in numbers]


def _product(scope: Scope, place: Place, factors: list[list[Value]], repeat: int = 1) -> list[Value]:
    if not 0 <= repeat <= MAX_COPIES:
        raise place.error(f"repeat must be from 0 to {MAX_COPIES:,}")
    _check_count(scope, place, math.prod(map(len, factors)) ** repeat)
    return [Group(place, row) for row in itertools.product(*factors, repeat=repeat)]


def is_iterator(function: object) -> bool:
    ndindex = getattr(sys.modules.get("numpy"), "ndindex", range)
    return any(function is each for each in (range, ndindex, enumerate, zip, reversed, itertools.product))


def _call_items(scope: Scope, node: ast.Call, prepare: Callable[[Value], Value]) -> list[Value] | None:
    """None if it is not one of Python's iterators."""
    place, callee = scope.at(node), _expressions.value(scope, node.func)
    function: Any = callee.object if isinstance(callee, Known) else None
    if not is_iterator(function):
        return None
    arguments = node.args[:1] if function is enumerate else node.args
    options: dict[Any, Any] = {each.arg: _constant(_expressions.value(scope, each.value)) for each in node.keywords}
    try:
        if function is range:
            return _numbers(scope, place, range(*map(_constant, _expressions.values(scope, arguments)), **options))
        if function.__name__ == "ndindex":
            given = _expressions.values(scope, arguments)
            sizes = [_constant(size) for each in given for size in items(scope, each) or [each]]
            axes = [_numbers(scope, place, range(size)) for size in sizes]
            function(*sizes, **options)  # for its errors
            return _product(scope, place, axes)
        lists = [each for argument in arguments for each in _argument_items(scope, argument, prepare)]
        if function is itertools.product:
            return _product(scope, place, lists, **options)
        if function is reversed:
            return list(reversed(*lists, **options))
        if function is zip:
            return [Group(place, row) for row in zip(*lists, **options)]
        start = map(_constant, _expressions.values(scope, node.args[1:]))
        return [Group(place, (Known(place, n), item)) for n, item in function(*lists, *start, **options)]
    except (TypeError, ValueError) as error:
        raise place.error(f"'{place.text}' raises {type(error).__name__}: {error}") from None


def _argument_items(scope: Scope, node: ast.expr, prepare: Callable[[Value], Value]) -> list[list[Value]]:
    if isinstance(node, ast.Starred):
        return [_value_items(scope, each) for each in iterated(scope, node.value, prepare)]
    return [iterated(scope, node, prepare)]


def _value_items(scope: Scope, value: Value) -> list[Value]:
    place, text = value.place, value.place.text
    if isinstance(value, Known) and isinstance(value.object, range):
        return _numbers(scope, place, value.object)
    if (found := items(scope, value)) is not None:
        _check_count(scope, place, len(found))
        return list(found)
    hint = f"write for i in range(len({text})), and index it"
    if isinstance(value, ArrayName):
        hint = f"a kernel is one thread: write i = k.index(), and call it with over={text}.shape; or {hint}"
    elif isinstance(value, Code):
        code_of(scope, value)  # for its error, if there are several results
    raise place.error(f"'{text}' is not a range, a tuple or a list, so a kernel cannot go over it", hint)


def iterated(scope: Scope, node: ast.expr, prepare: Callable[[Value], Value]) -> list[Value]:
    """What `for ... in node` goes over. Each sequence in it passes through `prepare`, once and in Python's order."""
    found = _call_items(scope, node, prepare) if isinstance(node, ast.Call) else None
    return _value_items(scope, prepare(_expressions.value(scope, node))) if found is None else found


def unpacked(scope: Scope, target: ast.expr, value: Value) -> list[tuple[ast.expr, Value]]:
    """Each part of a loop's target, with what it gets. The assembler unpacks a vector."""
    if not isinstance(target, ast.Tuple | ast.List) or (found := items(scope, value)) is None:
        return [(target, value)]
    for part in target.elts:
        if isinstance(part, ast.Starred):
            raise _expressions.unsupported(scope.at(part))
    if len(found) != len(target.elts):
        raise scope.at(target).error(f"an item has {len(found)} values, not {len(target.elts)}", "write a name for each")
    return [pair for part, item in zip(target.elts, found) for pair in unpacked(scope, part, item)]


# ---- Comprehensions ----

# An item, and the conditions under which it is there.
_Entry = tuple[Value, list[Value]]


def _bindable(value: Value) -> Value:
    """A name moves its value to each use. A trap in the value must stay where the value was written."""
    if isinstance(value, Group):
        return value._replace(items=tuple(map(_bindable, value.items)))
    return value._replace(parts=(value,)) if isinstance(value, Code) and value.results == 1 else value


def _entries(scope: Scope, node: ast.ListComp | ast.GeneratorExp) -> list[_Entry]:
    entries: list[_Entry] = []
    sources: list[Value] = []

    def note(source: Value) -> Value:
        sources.append(source)
        return source

    def expand(clauses: list[ast.comprehension], conditions: list[Value]) -> None:
        if not clauses:
            entries.append((_expressions.value(scope, node.elt), conditions))
            return
        found = iterated(scope, clauses[0].iter, note)
        with copying(scope, len(found)):
            for item in found:
                for target, value in unpacked(scope, clauses[0].target, item):
                    if not isinstance(target, ast.Name):
                        raise scope.at(target).error("a comprehension unpacks only tuples, into names", "index the item")
                    scope.bindings[target.id] = _bindable(value)
                tests = list(conditions)
                for test in (_expressions.value(scope, each) for each in clauses[0].ifs):
                    if (holds := _expressions.truth(test)) is False:
                        break
                    tests += [] if holds else [test]
                else:
                    expand(clauses[1:], tests)

    outer = scope.bindings
    scope.bindings = dict(outer)
    expand(node.generators, [])
    scope.bindings = outer
    refuse_effects(scope, [*sources, *(test for _, tests in entries for test in tests)])
    if any(len(code.parts) > 1 for source in sources for code in v.codes_in(source)):  # it may read what is written
        refuse_effects(scope, [item for item, _ in entries])
    return entries


def _unconditional(entries: list[_Entry]) -> tuple[Value, ...]:
    for _, tests in entries:
        if tests:
            hint = "write 'a if condition else b' as the item; only sum, any and all can leave items out"
            raise tests[0].place.error("this condition would change the number of items as the kernel runs", hint)
    return tuple(item for item, _ in entries)


def comprehension(scope: Scope, node: ast.ListComp) -> Group:
    return Group(scope.at(node), _unconditional(_entries(scope, node)), list)


# ---- Reductions ----


def _joined(scope: Scope, deciding: bool, operands: Sequence[Value], place: Place, is_lazy: bool = True) -> Value:
    """any() if `deciding`, and else all()."""
    open_ones = [each for each in operands if _expressions.truth(each) in (None, deciding)]
    if all(_expressions.truth(each) is not None for each in open_ones):
        return Known(place, deciding == bool(open_ones))
    words = ((" & ", v.BIT_AND), (" | ", v.BIT_OR)), ((" and ", v.AND), (" or ", v.OR))
    word, precedence = words[is_lazy][deciding]
    parts = [part for each in open_ones for part in (word, v.call(each.place, "bool", [code_of(scope, each)]))]
    return Code(place, tuple(parts[1:]), precedence)


def _or_else(scope: Scope, entry: _Entry, default: bool | int) -> Value:
    item, tests = entry
    if not tests:
        return item
    place = item.place
    item = v.call(place, "bool", [code_of(scope, item)]) if isinstance(default, bool) else item
    return _expressions.choose(scope, _joined(scope, False, tests, place), item, Known(place, default), place)


def _sum(scope: Scope, start: Value, entries: list[_Entry], place: Place) -> Value:
    terms = [_or_else(scope, entry, 0) for entry in entries]
    if folded := _expressions.fold(place, lambda first, *rest: sum(rest, first), [start, *terms]):
        return folded
    if isinstance(start, Code) and len(start.parts) > 1:  # Python may read it behind the items
        refuse_effects(scope, terms)
    can_add_zero = isinstance(start, Known) and isinstance(start.object, int)  # which turns -0.0 into 0.0
    for term, (_, tests) in zip(terms, entries):
        if tests and not can_add_zero:
            arguments = [start, _joined(scope, False, tests, place), term]
            start = _functions.call_func(scope, _library.source("add_if"), arguments, {}, place)
        else:
            start = _expressions.binary(scope, ast.Add, start, term, place)
    return start


def extreme(scope: Scope, function: Any, candidates: Sequence[Value], place: Place) -> Value:
    """min or max of tuples."""
    if all(map(is_known, candidates)):
        best = candidates[0]
        for each in candidates[1:]:
            test = compare(scope, ast.Lt() if function is min else ast.Gt(), each, best, place)
            if (holds := _expressions.truth(test)) is None:
                break
            best = each if holds else best
        else:
            return best
    rows = [items(scope, each) or () for each in candidates]
    refuse_effects(scope, [each for each in candidates if isinstance(each, Code)])
    if len(rows[0]) < 2 or any(len(row) != len(rows[0]) or any(map(is_tuple, row)) for row in rows):
        hint = "compare them with < in an if statement"
        raise place.error(f"{function.__name__} takes tuples of one length, each of two or more numbers", hint)
    count = sum(map(len, rows))
    if count > _MAX_ARGUMENTS:
        raise place.error(f"these tuples hold more than {_MAX_ARGUMENTS} numbers", "keep the best one in a loop")
    _check_count(scope, place, count)
    arguments: list[Value] = [Group(place, tuple(Group(place, row) for row in rows)), Known(place, function is min)]
    return _functions.call_func(scope, _library.source("extreme"), arguments, {}, place)


def reduction(scope: Scope, function: Any, node: ast.Call) -> Value:
    """sum, any, all, min, max, tuple or list of some items. Only here can a generator stand, since it is used up at once."""
    place, first, name = scope.at(node), node.args[0], function.__name__
    extra = [*node.args[1:], *(each.value for each in node.keywords)]
    if len(extra) > (function is sum) or any(each.arg != "start" for each in node.keywords):
        hint = f"for key=, write {name}((key, item) for ...)" if function in (min, max) else "leave the rest out"
        raise place.error(f"in a kernel, {name} takes only the items{' and a start' * (function is sum)}", hint)
    found = _call_items(scope, first, lambda source: _pure(scope, source)) if isinstance(first, ast.Call) else None
    entries: list[_Entry]
    if isinstance(first, ast.GeneratorExp | ast.ListComp):
        entries = _entries(scope, first)
    elif found is not None:
        entries = [(item, []) for item in found]
    else:
        value = _expressions.value(scope, first)
        if isinstance(value, Code) and function in (any, all):
            return v.call(place, name, [code_of(scope, value)])
        if isinstance(value, ArrayName) or (isinstance(value, Code) and value.results == 1 and not value.length):
            raise _not_a_sequence(name, place)
        listed = items(scope, value) if isinstance(value, Known) else None  # Python may compute a longer one
        listed = listed or tuple(_value_items(scope, _pure(scope, value) if isinstance(value, Code) else value))
        entries = [(item, []) for item in listed]
    if function is sum:
        start = _pure(scope, _expressions.value(scope, extra[0])) if extra else Known(place, 0)
        return _sum(scope, start, entries, place)
    if function in (any, all):
        operands = [_or_else(scope, entry, function is all) for entry in entries]
        return _joined(scope, function is any, operands, place, isinstance(first, ast.GeneratorExp))
    values = _unconditional(entries)
    if function in (tuple, list):
        return Group(place, values, function)
    if not values:
        raise place.error(f"{name} of an empty sequence has no value")
    return values[0] if len(values) == 1 else _calls.pythons(scope, function, list(values), place)


def _pure(scope: Scope, value: Value) -> Value:
    refuse_effects(scope, [value])
    return value


def _not_a_sequence(name: str, place: Place) -> Exception:
    hint = f"for a vector, write {name}([v.x, v.y])"
    if name in ("sum", "min", "max"):
        over_threads = "total[0] += x[i]" if name == "sum" else f"k.atomic.{name}(out[0], x[i])"
        hint += f"; for an array, a loop, or {over_threads} in each thread"
    return place.error(f"{name} takes {'two or more values, or ' * (name in ('min', 'max'))}a tuple or a list", hint)


# ---- Comparisons ----


def _kind(value: Value) -> type | None:
    if isinstance(value, Known):
        return list if isinstance(value.object, list) else tuple
    return value.kind if isinstance(value, Group) else None


def compare(scope: Scope, test: ast.cmpop, left: Value, right: Value, place: Place) -> Value:
    """One comparison, of any two values. The first items that differ decide between tuples, and then the lengths."""
    if isinstance(test, ast.In | ast.NotIn):
        matches = [compare(scope, ast.Eq(), left, item, place) for item in _value_items(scope, right)]
        found = _joined(scope, True, matches, place)
        return found if isinstance(test, ast.In) else _expressions.negation(scope, found, place)
    if not is_tuple(left) or not is_tuple(right):
        for one, other in (left, right), (right, left):
            if is_tuple(one) and not is_known(one) and isinstance(other, Known) and not items(scope, other):
                hint = f"to compare each item, write k.vec({one.place.text})"
                raise place.error("a tuple or a list cannot be compared with a number", hint)
        return _expressions.compare_values(scope, [test], [left, right], place)
    if {_kind(left), _kind(right)} == {tuple, list}:
        raise place.error("a tuple cannot be compared with a list", "write tuple(...) around the list")
    ours, theirs = items(scope, left) or (), items(scope, right) or ()
    _check_count(scope, place, min(len(ours), len(theirs)))
    if isinstance(test, ast.Eq | ast.NotEq):
        pairs = [compare(scope, test, a, b, place) for a, b in zip(ours, theirs)]
        is_unequal = isinstance(test, ast.NotEq)
        return _joined(scope, is_unequal, pairs, place) if len(ours) == len(theirs) else Known(place, is_unequal)
    result = compare(scope, test, Known(place, len(ours)), Known(place, len(theirs)), place)
    for a, b in reversed(list(zip(ours, theirs))):
        differ = compare(scope, ast.NotEq(), a, b, place)
        if (holds := _expressions.truth(differ)) is not False:
            decided = compare(scope, test, a, b, place)
            result = decided if holds else _expressions.choose(scope, differ, decided, result, place)
    return result


def comparison(scope: Scope, tests: list[ast.cmpop], operands: list[Value], place: Place) -> Value:
    """A chain that holds a tuple, or `in`."""
    refuse_effects(scope, operands)
    links = [compare(scope, test, a, b, place) for test, a, b in zip(tests, operands, operands[1:])]
    return links[0] if len(links) == 1 else _joined(scope, False, links, place)
