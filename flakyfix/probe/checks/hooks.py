"""The hooks that instrumented test code calls.

Each gives the test exactly the result that it would have had. They take a `Term` as a
plain tuple, since only that can be a constant of the test's bytecode.
"""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

from ..seeds.seeder import SEEDER
from . import callees, comparisons, operands, origins, roles
from .assertion_record import RECORD
from .callees import Callee, Kind
from .origins import STATE, Call, Origin
from .origins import begin as begin
from .terms import WHOLE, Position, Term, is_negated

Fields = tuple[Any, ...]

_READ_KINDS = (Kind.UPPER, Kind.LOWER, Kind.CLOSE, Kind.NOT_CLOSE, Kind.EXACT)
_TRUTH_ASSERTIONS = ("assertTrue", "assertFalse", "assert_")

seed_literal = SEEDER.literal
# An assertion in a loop passes the same fields each time.
_term = functools.cache(Term._make)


# Statements that assert: `assert`, and an `if` that leads to a failure.


def begin_assertion(fields: Fields) -> Origin:
    RECORD.reach(_term(fields))
    return origins.begin()


def conclude(fields: Fields, origin: Origin, value: Any) -> bool:
    __tracebackhide__ = True
    assertion = _term(fields)
    origins.end(origin)
    truth = bool(value)
    RECORD.conclude(assertion, origin, truth != is_negated(assertion.position))
    return truth


def raising() -> None:
    RECORD.note_error(sys.exc_info()[1])


# Calls that assert.


def watch(fields: Fields, function: Any) -> Any:
    """Gives what to call in place of a function whose name says that it asserts."""
    assertion = _term(fields)
    RECORD.reach(assertion)
    callee = callees.resolve(function)
    kind = callees.kind_of(callee)
    if kind is Kind.TEST_CODE:
        return function

    def watched(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        origin = _origin_of_call(assertion, callee, kind, args, kwargs)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            RECORD.conclude(assertion, origin, passed=False)
            RECORD.note_error(error)
            raise
        RECORD.conclude(assertion, origin, passed=True)
        return result

    return watched


def watch_if_assertion(fields: Fields, function: Any) -> Any:
    """For a call that may be an assertion under another name."""
    callee = callees.resolve(function)
    if callee.code is not None:
        return function
    is_check = roles.names_check(callee.name) and callees.takes_tolerance(callee)
    if is_check or roles.names_assertion(callee.name):
        return watch(fields, function)
    return function


def passing(assertion_id: str, origin: Origin, value: Any) -> Any:
    """The condition that is given to `assertTrue` or the like."""
    STATE.arguments[assertion_id] = origins.end(origin)
    return value


def _origin_of_call(
    assertion: Term,
    callee: Callee,
    kind: Kind,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Origin:
    if assertion.id in STATE.arguments:
        return STATE.arguments.pop(assertion.id)
    origin = Origin()
    if callee.name in _TRUTH_ASSERTIONS:
        comparisons.read_value(origin, assertion, [*args, *kwargs.values()])
    else:
        comparisons.read_call(origin, assertion, callee, kind, args, kwargs)
    return origin


# Assertions that cannot be instrumented.


def using_unread(fields: Fields, function: Any) -> Any:
    RECORD.mark_unread(_term(fields))
    return function


def always_unread(fields: Fields) -> None:
    RECORD.mark_always_unread(_term(fields))


# The terms of a condition.


def compare(fields: Fields, name: str, left: Any, right: Any, is_chained: bool) -> Any:
    """`name` is that of a function of `operator`, such as "lt"."""
    __tracebackhide__ = True
    result = getattr(operator, name)(left, right)
    comparisons.read_operator(origins.current(), _term(fields), name, left, right)
    if is_chained:
        STATE.middle = [right]
    return result


def middle() -> Any:
    """The right operand of the last link of a chained comparison."""
    return STATE.middle.pop()


def exact(fields: Fields, value: Any) -> Any:
    comparisons.read_exact(origins.current(), _term(fields), [value])
    return value


def other(fields: Fields, value: Any) -> Any:
    comparisons.read_value(origins.current(), _term(fields), value)
    return value


def named(fields: Fields, key: str, value: Any) -> Any:
    term = _term(fields)
    origin = STATE.named.get(key)
    if origin is None or not origin.is_explained or not _may_be_boolean(value):
        return other(fields, value)
    origins.current().include(origin, term.position)
    return value


def calling(fields: Fields, function: Any) -> Any:
    """Gives what to call in place of a function whose result is a term."""
    term = _term(fields)
    callee = callees.resolve(function)
    kind = callees.kind_of(callee)
    if kind is Kind.UNKNOWN and callees.is_plain(callee):
        kind = Kind.EXACT
    call = origins.current().call = Call(term.id, callee.code)
    if kind not in _READ_KINDS:
        call.is_opaque = kind is not Kind.TEST_CODE
        return function

    def watched(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result = function(*args, **kwargs)
        alone = term._replace(position=WHOLE)
        comparisons.read_call(call.origin, alone, callee, kind, args, kwargs)
        call.result_id = id(result)
        return result

    return watched


def given(fields: Fields, argument: Any) -> Any:
    """An argument of such a function. A boolean result would hide that runs differ."""
    term = _term(fields)
    call = origins.current().call
    if call is not None and call.term_id == term.id and call.is_opaque:
        comparisons.fingerprint(term, argument)
    return argument


def called(fields: Fields, result: Any) -> Any:
    term = _term(fields)
    origin = origins.current()
    call, origin.call = origin.call, None
    if call is None or call.term_id != term.id or call.result_id != id(result):
        return other(fields, result)
    if not call.origin.is_explained or not _may_be_boolean(result):
        return other(fields, result)
    origin.include(call.origin, term.position, caller=term.id if call.code else "")
    return result


def mapped(fields: Fields, function: Any) -> Any:
    """For the function in `all(map(function, values))`."""

    def reporting(*args: Any) -> Any:
        __tracebackhide__ = True
        watched = calling(fields, function)
        return called(fields, watched(*[given(fields, each) for each in args]))

    return reporting


def may_skip(term_id: str, position: Position, value: Any) -> Any:
    origins.current().skipped[term_id] = position
    return value


def not_skipped(term_id: str, value: Any) -> Any:
    origins.current().skipped.pop(term_id, None)
    return value


def _may_be_boolean(value: Any) -> bool:
    try:
        return operands.may_be_boolean(value)
    except Exception:
        return False


# Conditions that are named or returned before they are asserted.


def storing(key: str, join: Position | None, origin: Origin, value: Any) -> Any:
    origins.end(origin)
    if join is not None and key in STATE.named:
        origin.include(STATE.named[key], join)
    STATE.named[key] = origin
    return value


def is_awaited() -> bool:
    """Whether the function that asks was called as a term of a condition."""
    call = STATE.stack[-1].call
    return call is not None and call.code is sys._getframe(1).f_code


def deciding(origin: Origin, value: Any) -> Any:
    """The test of `if ...: return False` in a helper."""
    origins.end(origin)
    call = origins.current().call
    if call is not None:
        call.origin.include(origin, WHOLE)
    return value


def returning(origin: Origin, value: Any) -> Any:
    deciding(origin, value)
    call = origins.current().call
    if call is not None:
        call.result_id = id(value)
    return value
