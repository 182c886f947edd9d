"""Finds the bug that a test was written for, and the edits that bring it back."""

import ast
import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from flakyfix.core.edits import Edit
from flakyfix.core.named_bugs import NamedBug, Problem
from flakyfix.core.syntax import Function
from flakyfix.core.trials import Case
from flakyfix.git import history, origins, reverting
from flakyfix.git.checkout import Checkout
from flakyfix.git.history import Commit
from flakyfix.git.moves import Address, functions_in, parse
from flakyfix.scan import bug_cues
from flakyfix.scan.bug_cues import Cue

# A commit with more files is an import or a reorganisation. Undoing it would break far
# more than one bug did.
_BULK_FILES = 50
# The message of a commit with more files is hardly about one test.
_SMALL_FILES = 10
# A test cites few issues, and each costs a search of the history.
_MAX_ISSUES = 3

_COMPILED = (".pyx", ".pxd", ".tp", ".c", ".cc", ".cpp", ".h", ".cu", ".rs", ".f90")
# Python files that are no part of the library. Test code is matched by name too, since
# old commits have files that are gone now.
_NOT_LIBRARY = re.compile(
    r"(?:docs?|examples?|benchmarks?|asv_benchmarks|scripts)/.*|setup\.py|noxfile\.py"
    r"|(?:.*/)?(?:tests?/.*|test_[^/]*|[^/]*_test\.py|conftest\.py|_?version\.py)"
)


@dataclass(frozen=True)
class _Definition:
    address: Address
    node: Function


@dataclass(frozen=True)
class _Fix:
    """What was found of a fix. It has either edits or a problem."""

    commit: str | None = None
    undo: tuple[Edit, ...] = ()
    problem: Problem | None = None


def find_named_bug(
    checkout: Checkout,
    case: Case,
    test_code: Collection[str],
    read: Callable[[str], bytes],
) -> NamedBug | None:
    """None if neither the test nor its first commit says that it guards a bug."""
    search = _Search(checkout, test_code, read)
    definition = search.definition_of(case)
    cue = search.cue_in_source(case, definition)
    if definition is None:
        fix = _Fix(problem=Problem.NO_HISTORY)
    else:
        try:
            cue, fix = search.fix_for(definition.address, cue)
        except history.TooSlow:
            fix = _Fix(problem=Problem.SLOW_HISTORY)
        except history.Incomplete:
            fix = _Fix(problem=Problem.NO_HISTORY)
    if cue is None:
        return None
    return NamedBug(str(cue), fix.commit, fix.undo, fix.problem)


@dataclass(frozen=True)
class _Search:
    checkout: Checkout
    test_code: Collection[str]
    read: Callable[[str], bytes]

    def definition_of(self, case: Case) -> _Definition | None:
        """The `def` behind a case, which may be inherited or have a generated name."""
        path, *classes, name = case.function.split("::")
        owners = [(path, tuple(classes))]
        for path, owner in owners:  # it grows as base classes are found
            tree = parse(self._present(path))
            functions = functions_in(path, tree)
            # chex and absl make `test_nuts__with_jit` from `test_nuts`.
            stems = [
                address
                for address in functions
                if address.classes == owner and name.startswith(address.name)
            ]
            if stems:
                address = max(stems, key=lambda address: len(address.name))
                return _Definition(address, functions[address])
            for base in self._bases(path, tree, owner):
                if base not in owners:
                    owners.append(base)
        return None

    def cue_in_source(self, case: Case, definition: _Definition | None) -> Cue | None:
        path, *names = case.function.split("::")
        cues = []
        if definition:
            home = definition.address.path
            source = self.read(home)
            cues.append(bug_cues.cue_in_function(home, source, definition.node))
        for name in [*reversed(names), posixpath.basename(path).removesuffix(".py")]:
            cues.append(bug_cues.cue_in_name(name, f"a name in {path}"))
        for node in ast.walk(parse(self._present(path))):
            if isinstance(node, ast.ClassDef) and node.name in names:
                # An issue that a whole class cites is mostly a feature's.
                text, where = ast.get_docstring(node) or "", f"{path}:{node.lineno}"
                cues.append(bug_cues.cue_in_text(text, where, citation_counts=False))
        return next(filter(None, cues), None)

    def fix_for(self, test: Address, cue: Cue | None) -> tuple[Cue | None, _Fix]:
        """The cue, which may now come from a commit, and the fix."""
        if self.checkout.commit("HEAD") is None:
            return cue, _Fix(problem=Problem.NO_HISTORY)
        address = origins.committed_address(self.checkout, test, self.read(test.path))
        if address is None:
            return cue, self._uncommitted_fix(cue)
        commit = origins.first_commit(self.checkout, address)
        if commit is None:
            return cue, _Fix(problem=Problem.NO_HISTORY)
        if commit.parent is None and self.checkout.is_shallow():
            return cue, _Fix(problem=Problem.NO_HISTORY)
        cue = cue or self._cue_in_commit(commit)
        if cue is None:
            return None, _Fix()
        fix = self._fix_in(commit)
        if fix.problem is Problem.NO_LIBRARY_CHANGE:
            issues = [*cue.issues, *bug_cues.cited_issues(commit.message)]
            return cue, self._fix_near(commit, issues) or fix
        return cue, fix

    def _bases(
        self, path: str, tree: ast.Module, classes: tuple[str, ...]
    ) -> list[tuple[str, tuple[str, ...]]]:
        """File and name of each base class that test code defines."""
        names = []
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef) and (node.name,) == classes[-1:]:
                names += [ast.unparse(base).rpartition(".")[2] for base in node.bases]
        bases: list[tuple[str, tuple[str, ...]]] = []
        for name in names:
            header = re.compile(rb"class %s[(:]" % re.escape(name.encode()))
            for other in [path, *sorted(self.test_code)]:
                if header.search(self._present(other) or b""):
                    bases.append((other, (name,)))
                    break
        return bases

    def _cue_in_commit(self, commit: Commit) -> Cue | None:
        if commit.parent is None or len(commit.changes) > _SMALL_FILES:
            return None
        old_paths = [change.old_path for change in commit.changes if change.old_path]
        changes_library = any(map(self._is_library, old_paths))
        where = f"commit {commit.id[:10]}"
        return bug_cues.cue_in_commit(commit.message, where, changes_library)

    def _uncommitted_fix(self, cue: Cue | None) -> _Fix:
        if cue is None:
            return _Fix()
        undo: list[Edit] = []
        for path in filter(self._is_library, self.checkout.changed_since("HEAD")):
            old, present = self.checkout.content("HEAD", path), self._present(path)
            if old and present and path.endswith(".py") and _differ(old, present):
                undo += reverting.edits_between(path, present, old)
        if undo:
            return _Fix(undo=tuple(undo))
        head = history.commit_with_changes(self.checkout, "HEAD")
        return self._fix_near(head, cue.issues) or _Fix(problem=Problem.UNCOMMITTED)

    def _fix_near(self, commit: Commit, issues: Iterable[str]) -> _Fix | None:
        for issue in list(dict.fromkeys(issues))[:_MAX_ISSUES]:
            for other in history.neighbours_citing(self.checkout, commit, issue):
                fix = self._fix_in(history.commit_with_changes(self.checkout, other.id))
                if fix.undo:
                    return fix
        return None

    def _fix_in(self, commit: Commit) -> _Fix:
        if commit.parent is None or len(commit.changes) > _BULK_FILES:
            return _Fix(commit.id, problem=Problem.BULK_IMPORT)
        undo: list[Edit] = []
        problem = Problem.NO_LIBRARY_CHANGE
        for change in commit.changes:
            # A file that the fix added can stay, as the old code does not use it.
            if change.old_path is None or not self._is_library(change.old_path):
                continue
            if change.old_path.endswith(_COMPILED):
                problem = Problem.COMPILED_CODE
                continue
            edits = self._undo(commit, change.old_path, change.new_path)
            if edits is None:
                return _Fix(commit.id, problem=Problem.NO_LONGER_REVERTS)
            undo += edits
        if undo:
            return _Fix(commit.id, tuple(sorted(undo)))
        return _Fix(commit.id, problem=problem)

    def _undo(
        self, commit: Commit, old_path: str, path: str | None
    ) -> list[Edit] | None:
        """Edits that revert one file's part of `commit`. None if there are none."""
        if path is None:
            return None  # an edit cannot bring a deleted file back
        before = self.checkout.content(f"{commit.id}^", old_path)
        after = self.checkout.content(commit.id, path)
        if before is None or after is None:
            raise history.Incomplete(path)
        if not _differ(before, after):
            return []
        if self._present(path) is None:
            path = history.renames_since(self.checkout, commit.id).get(path, path)
        present = self._present(path)
        if present is None:
            return None
        buggy = reverting.reverted(present, before, after)
        if buggy is None or not parse(buggy).body or not _differ(present, buggy):
            return None
        return reverting.edits_between(path, present, buggy)

    def _is_library(self, path: str) -> bool:
        if path in self.test_code or _NOT_LIBRARY.fullmatch(path):
            return False
        return path.endswith((".py", *_COMPILED))

    def _present(self, path: str) -> bytes | None:
        try:
            return self.read(path)
        except (OSError, KeyError):
            return None


def _differ(first: bytes, second: bytes) -> bool:
    """Whether two sources differ in more than comments, docstrings and layout."""
    first_code, second_code = _code(first), _code(second)
    if not first_code and not second_code:  # this Python may be too new for both
        return first != second
    return first_code != second_code


def _code(source: bytes) -> list[str]:
    tree = parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant("")
    return [ast.dump(statement) for statement in tree.body]
