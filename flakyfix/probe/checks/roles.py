"""Reads from names and spelling what an expression of test code stands for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from ..rewriting import last_name

STATISTIC = re.compile(
    r"(\w+_)?p_?val(ue)?s?(_\w+)?|kstest|ks_[12]samp|kuiper\w*|chisquare"
    r"|chi2_contingency|ttest_\w+|normaltest|shapiro|anderson\w*|mannwhitneyu"
    r"|wilcoxon|kruskal|binom_?test|cramervonmises\w*|jarque_bera|f_oneway|levene"
    r"|bartlett|fisher_exact|power_divergence|\w+_goodness_of_fit|permutation_test",
    re.IGNORECASE,
)
DISTANCE = re.compile(
    r"(\w+_)?(f?abs|err|errors?|dist|distance|diff|loss|r?mse|mae|kl|divergence)"
    r"(_\w+)?",
    re.IGNORECASE,
)
TOLERANCE = re.compile(
    r"(\w*(tol|tolerance|thresh|threshold|bound|limit|slack|allowed|allowance)"
    r"|(\w+_)?eps(ilon)?)\d?(_\w+)?",
    re.IGNORECASE,
)
# A count of good or bad outcomes, which chance moves.
TALLY = re.compile(
    r"(\w+_)?(miss(es|ed)?|fail(s|ed|ures?)?|errors?|wrong|bad|outliers?|outside"
    r"|violations?|reject(s|ed|ions)|accept(s|ed)|hits|wins|correct|success(es)?"
    r"|divergen\w+)(_\w+)?",
    re.IGNORECASE,
)
# A count that the structure of the work decides, or an index into it.
SIZE = re.compile(
    r"len|shape|size|ndim|numel|[ijkn]|(n|num)_?\w*(s|_)"
    r"|\w*(steps?|iters?|iterations?|epochs?|index|idx|indices|length|size)_?",
    re.IGNORECASE,
)
# Their results differ between two runs on one seed.
VOLATILE = re.compile(
    r"(time|perf_counter|monotonic|process_time)(_ns)?|default_timer|timeit|now|utcnow"
    r"|id|hash|getpid|get_ident|uuid[14]|st_[acm]time|getm?time|memory_info"
)
# Calls and attributes that give a boolean without holding anything to a bound.
EXACT_PREDICATE = re.compile(
    r"is_?(instance|subclass|finite|nan|nat|na|null|(pos|neg)?inf|scalar|real|complex"
    r"|real_?obj|complex_?obj|sparse|spmatrix\w*|subdtype|tensor|floating_point|leaf"
    r"|cuda|contiguous|available|in|subset|superset|disjoint|file|dir|digit|alpha"
    r"|integer|empty|unique|alive|closed|set|monotonic\w*|\w+_dtype|dataclass)"
    r"|not(na|null)|hasattr|callable|startswith|endswith|exists|signbit"
    r"|array_equal|array_equiv|equals?|not_equal|eq|ne|identical|in1d"
    r"|(may_)?shares?_memory|called|empty|closed|training|requires_grad|writeable"
    r"|[cf]_contiguous|(ones|zeros)(_like)?"
)
CLOSENESS = re.compile(r"(is|all)_?close|approx")
_ASSERTION = re.compile(r"assert(?!ion)", re.IGNORECASE)
_EXACT_ASSERTION = re.compile(
    r"equal|same|identical|raise|warn|logs|regex|called|_call|await|shape|size|rank"
    r"|type|dim|axis|len$|empty|none|finite|instance|subclass|startswith|endswith|hasattr"
    r"|contain|assert_?(is|is_?not|in|not_?in|true|false)?$",
    re.IGNORECASE,
)
_APPROXIMATE = re.compile(
    r"close|almost|approx|near|less|greater|ulp|distribution|statistic", re.IGNORECASE
)
_CHECK = re.compile(
    r"check|verify|validate|expect|compare|close|equal|match", re.IGNORECASE
)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def mentions(pattern: re.Pattern[str], nodes: Iterable[ast.AST]) -> bool:
    return any(pattern.fullmatch(last_name(node)) for node in nodes)


def names_assertion(name: str) -> bool:
    return bool(_ASSERTION.search(name))


def names_exact_assertion(name: str) -> bool:
    return bool(_EXACT_ASSERTION.search(name)) and not _APPROXIMATE.search(name)


def names_check(name: str) -> bool:
    """Whether a function of this name may assert, although it does not say so."""
    return bool(_CHECK.search(name))


def is_ordering(node: ast.AST) -> bool:
    if not isinstance(node, ast.Compare):
        return False
    return any(isinstance(operator, _ORDERINGS) for operator in node.ops)


def holds_ordering(*trees: ast.AST) -> bool:
    return any(is_ordering(node) for tree in trees for node in ast.walk(tree))


def truth_literal(node: ast.AST | None) -> bool | None:
    """The value of a `True` or `False` in the source. None for other nodes."""
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        return node.value
    return None


def is_literal(node: ast.expr) -> bool:
    """Whether the expression is made of numbers alone."""
    return not any(isinstance(inner, ast.Name) for inner in ast.walk(node))


def bound_is_left(left: ast.expr, right: ast.expr) -> bool:
    """Which side of a comparison is the bound. In doubt it is the right one."""
    return _likeness_to_bound(left) > _likeness_to_bound(right)


def _likeness_to_bound(node: ast.expr) -> tuple[bool, ...]:
    """The signs that an expression is a bound, the strongest first."""
    nodes = list(ast.walk(node))
    names = [inner.id for inner in nodes if isinstance(inner, ast.Name)]
    is_measured = mentions(DISTANCE, nodes) or mentions(TALLY, nodes)
    return (
        not names,
        bool(TOLERANCE.fullmatch(last_name(node))),
        all(name.isupper() for name in names),
        mentions(TOLERANCE, nodes),
        not is_measured,
    )
