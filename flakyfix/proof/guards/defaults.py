"""An added keyword leaves no default of the project's without a test that uses it.

That holds for a number in a signature, and for a branch that puts one in place of None.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache

from flakyfix.core.knobs import Knob
from flakyfix.core.ranges import scaled
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.syntax import FILES_KEPT, Function, last_name, parsed
from flakyfix.core.trials import Case
from flakyfix.lab import originals
from flakyfix.proof.change import SAMPLE_SEEDS, Change
from flakyfix.proof.faults.library import Line, hits
from flakyfix.proof.faults.trying import mostly_fail

_SHARE_OF_BROKEN_DEFAULT = 0.01
_RUNS_OF_BROKEN_DEFAULT = 6
# Other tests are run to see which branches they take, for this share of the changed
# tests' time and these seconds more.
_SHARE_FOR_OTHER_TESTS = 0.5
_SECONDS_FOR_OTHER_TESTS = 5.0


def skipped_fills(change: Change, case: Case) -> dict[Line, str]:
    """The lines that only fill in a default, and that an added keyword now skips.

    Each comes with the name of its function.
    """
    if not any(knob.form == "default" for knob in change.setting):
        return {}
    lost = hits(change.baseline(case).look).keys() - hits(change.committed[case])
    trees = {path: parsed(path, change.suite.read) for path, _ in lost}
    return {
        (path, line): function
        for path, tree in trees.items()
        for line, function in (_fills(tree) if tree else {}).items()
        if (path, line) in lost
    }


@lru_cache(FILES_KEPT)
def _fills(tree: ast.Module) -> dict[int, str]:
    found = {}
    for function in ast.walk(tree):
        if isinstance(function, Function):
            parameters = {n.arg for n in ast.walk(function) if isinstance(n, ast.arg)}
            for node in ast.walk(function):
                for statement in _run_if_unset(node, parameters):
                    lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
                    found.update(dict.fromkeys(lines, function.name))
    return found


def _run_if_unset(node: ast.AST, parameters: set[str]) -> list[ast.stmt]:
    """The branch for a parameter that is None or absent, if it only assigns."""
    if not isinstance(node, ast.If):
        return []
    subject: ast.expr
    match node.test:
        case ast.Compare(subject, [ast.Is() | ast.Eq()], [ast.Constant(None)]):
            branch = node.body
        case ast.Compare(subject, [ast.IsNot() | ast.NotEq()], [ast.Constant(None)]):
            branch = node.orelse
        case ast.Compare(_, [ast.NotIn()], [subject]) | ast.UnaryOp(ast.Not(), subject):
            branch = node.body
        case subject:
            branch = node.orelse
    owner = subject.value if isinstance(subject, ast.Attribute) else subject
    is_parameter = isinstance(owner, ast.Name) and last_name(owner) in parameters
    only_assigns = all(isinstance(each, ast.Assign | ast.AnnAssign) for each in branch)
    return branch if is_parameter and only_assigns else []


def questions(change: Change, case: Case, knob: Knob) -> Iterator[Remark]:
    if knob.form != "default":
        return
    facts = {"name": knob.name, "old": knob.value}
    fills: dict[Line, str] = {}
    for each in change.cases:
        fills |= skipped_fills(change, each)
    others = iter(change.suite.default_users(knob, set(fills.values())))
    for path, line in _taken_by_none(change, fills, others):
        yield remark("question.default-branch", **facts, where=f"{path}:{line}")
        return
    is_plain = not fills and _is_own_default(change, case, knob)
    if is_plain and _notices_far_less(change, case, knob) and not any(others):
        yield remark("question.default", **facts)
        return
    change.suite.gives_up_default(knob)


def _taken_by_none(
    change: Change, lines: Iterable[Line], others: Iterable[list[Case]]
) -> list[Line]:
    """`others` holds the cases of each function. Those that have run go first."""
    lab, left = change.lab, set(lines)
    seconds = sum(change.baseline(case).seconds for case in change.cases)
    seconds = _SHARE_FOR_OTHER_TESTS * seconds + _SECONDS_FOR_OTHER_TESTS
    left.difference_update(*map(hits, change.committed.values()))
    for family in others if left else ():
        for case in sorted(family, key=lambda case: case not in lab.first_runs):
            is_new = case not in lab.first_runs
            if left and (seconds > 0 or not is_new):
                originals.run_once(lab, [case])
                run = lab.first_runs[case]
                seconds -= run.total_seconds * is_new
                left.difference_update(hits(run) if run.passed else ())
        if not left or seconds <= 0:
            break
    return sorted(left)


def _notices_far_less(change: Change, case: Case, knob: Knob) -> bool:
    """A test that passes even so has said next to nothing about the default."""
    far_less = {knob: scaled(knob, knob.value, _SHARE_OF_BROKEN_DEFAULT)}
    request = change.on_seed(SAMPLE_SEEDS, far_less)
    return mostly_fail(change.lab.series(case, request, _RUNS_OF_BROKEN_DEFAULT))


def _is_own_default(change: Change, case: Case, knob: Knob) -> bool:
    """Whether a function of the project that the test runs has this default."""
    for path in dict.fromkeys(path for path, *_ in change.baseline(case).look.arcs):
        tree = parsed(path, change.suite.read)
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, ast.arguments):
                required = len(node.args) - len(node.defaults)
                optional = [*node.args[max(0, required) :], *node.kwonlyargs]
                if any(parameter.arg == knob.name for parameter in optional):
                    return True
    return False
