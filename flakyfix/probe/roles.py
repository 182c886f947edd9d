"""Reads from the source what the sides of a comparison stand for."""

from __future__ import annotations

import ast
import re

_STATISTIC = re.compile(
    r"(\w+_)?p_?val(ue)?s?(_\w+)?|kstest|ks_[12]samp|kuiper\w*|chisquare|chi2_contingency|ttest_\w+|normaltest|shapiro"
    r"|anderson\w*|mannwhitneyu|wilcoxon|kruskal|binom_?test|cramervonmises\w*|jarque_bera|f_oneway|levene|bartlett"
    r"|fisher_exact|power_divergence|\w+_goodness_of_fit|permutation_test",
    re.IGNORECASE,
)
_DISTANCE = re.compile(
    r"(\w+_)?(f?abs|err|errors?|dist|distance|diff|loss|r?mse|mae|kl|divergence)(_\w+)?",
    re.I,
)
_BOUND = re.compile(
    r"[A-Z][A-Z\d_]+|\w*(tol|tolerance|thresh|threshold|bound|limit|eps)"
)


def last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def is_literal(node: ast.expr) -> bool:
    return not any(
        isinstance(inner, ast.Name) and not inner.id.isupper()
        for inner in ast.walk(node)
    )


def bound_is_left(left: ast.expr, right: ast.expr) -> bool:
    def rank(node: ast.expr) -> tuple[bool, bool]:
        return is_literal(node), bool(_BOUND.fullmatch(last_name(node)))

    return rank(left) > rank(right)


class Names:
    """The local names of a function that hold the result of a statistical test."""

    def __init__(self, function: ast.AST | None = None) -> None:
        self._statistics: set[str] = set()
        assignments = (
            [node for node in ast.walk(function) if isinstance(node, ast.Assign)]
            if function
            else []
        )
        for node in sorted(assignments, key=lambda node: node.lineno):
            if self.role(node.value) == "statistic":
                self._statistics.update(
                    inner.id
                    for inner in ast.walk(node.targets[0])
                    if isinstance(inner, ast.Name)
                )
        self._statistics -= {"_", "self"}

    def role(self, value: ast.expr) -> str:
        """ "statistic" for a p-value or test statistic, "distance" for an error, else nothing."""
        names = [last_name(node) for node in ast.walk(value)]
        if any(
            name in self._statistics or _STATISTIC.fullmatch(name) for name in names
        ):
            return "statistic"
        return "distance" if any(_DISTANCE.fullmatch(name) for name in names) else ""
