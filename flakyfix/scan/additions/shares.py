"""Estimates how much of a run's time the arguments of some calls may govern."""

import ast
from collections.abc import Sequence

from flakyfix.core.profiles import Profile
from flakyfix.core.source import lines_of
from flakyfix.core.syntax import root_of
from flakyfix.edits.buffer import EditedFile
from flakyfix.scan.facts import Scope

# For a result that leaves its function, as a fixture's does: it may govern any share.
_UNKNOWN_SHARE = 0.5


def share_of(
    file: EditedFile, scope: Scope, calls: Sequence[ast.Call], profile: Profile
) -> float:
    """That of the calls, and of all statements that use what came from them."""
    function = file.function_at(scope.span)
    if function is None or not profile.lines:
        return _UNKNOWN_SHARE
    sources = {file.statement_of(call) for call in calls}
    lines: set[int] = set()
    results: set[str] = set()
    leaves = False
    for statement, nodes in file.statements(function):
        variables = {node.id for node in nodes if isinstance(node, ast.Name)}
        if statement not in sources and variables.isdisjoint(results):
            continue
        results |= changed_variables(nodes)
        lines.update(lines_of(statement))
        leaves |= isinstance(statement, ast.Return) or "self" in results
        leaves |= any(isinstance(node, ast.Yield) for node in nodes)
    share = sum(profile.lines.get(f"{file.path}:{line}", 0) for line in lines)
    return min(1.0, max(share, leaves * _UNKNOWN_SHARE))


def changed_variables(nodes: Sequence[ast.AST]) -> set[str]:
    """Those that are assigned, or whose method is called, as in `model.fit(X)`."""
    changed = set()
    for node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            changed.add(root_of(node))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            changed.add(root_of(node.func))
    return changed - {""}
