"""Reads exports, and checks that they fit this checkout and each other."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from flakyfix import __version__
from flakyfix.config.settings import Settings
from flakyfix.core.edits import apply
from flakyfix.core.errors import UserError
from flakyfix.core.remarks import remark
from flakyfix.edits.numbers_only import differ_in_numbers_only
from flakyfix.git.checkout import Checkout
from flakyfix.report.progress import Progress
from flakyfix.report.remarks import words
from flakyfix.run.interpreter import relevant_versions
from flakyfix.run.workspace import Workspace
from flakyfix.scan import is_test_data, test_code
from flakyfix.store import export_files
from flakyfix.store.exports import Export, Origin, Source, Terms, TextEdit
from flakyfix.store.identity import digest

_COMMIT_DIGITS = 12


def source_of(checkout: Checkout) -> Source:
    """Unlike the store's key, it leaves out what differs between fresh clones."""
    untracked = set(checkout.untracked())
    tracked = [path for path in checkout.files() if path not in untracked]
    code = sorted(path for path in untracked if path.endswith(".py"))
    return Source(
        commit=(checkout.commit("HEAD") or "none")[:_COMMIT_DIGITS],
        tracked=digest(_contents(checkout.root, tracked)),
        untracked=_contents(checkout.root, code),
    )


def origin_of(workspace: Workspace, settings: Settings) -> Origin:
    interpreter, checkout = workspace.interpreter, workspace.checkout
    environment = {
        **interpreter.packages,
        "flakyfix": __version__,
        "python": interpreter.version,
        "platform": interpreter.platform,
    }
    terms = Terms(
        seed=settings.seed,
        max_flake=settings.max_flake,
        quick=settings.quick,
        headroom=settings.headroom,
        min_saving=settings.min_saving,
        goal=settings.goal,
        pytest_args=tuple(settings.pytest_args),
        folder=checkout.relative(Path.cwd()),
    )
    return Origin(source=source_of(checkout), environment=environment, terms=terms)


def read_exports(
    checkout: Checkout, settings: Settings, folders: Sequence[Path]
) -> dict[Path, Export]:
    """A folder may be empty, since a shard may have been killed before it wrote."""
    found = {folder: export_files.files_in(folder) for folder in folders}
    files = [file for own in found.values() for file in own]
    if not files:
        raise UserError(
            "no-exports",
            f"There is no export in {', '.join(map(str, folders))}.",
            "Name the folders that `flakyfix tune --export` wrote.",
        )
    for folder in folders:
        if not found[folder]:
            Progress().note(remark("merge.empty", folder=folder))
    exports = {file: export_files.read(file) for file in files}
    source = source_of(checkout)
    tests = test_code(checkout.files(), settings)

    @cache
    def check(edits: tuple[TextEdit, ...]) -> None:
        _check_edits(checkout.root, tests, edits)

    for file, export in exports.items():
        _refuse(
            file, "this checkout", _source_differences(export.origin.source, source)
        )
        terms = exports[files[0]].origin.terms
        _refuse(file, str(files[0]), _term_differences(export.origin.terms, terms))
        with export_files.blamed_on(file):
            for proposal in export.proposals:
                check(proposal.edits)
                check(proposal.tested_edits)
    return _largest_agreeing_group(exports)


def _largest_agreeing_group(exports: Mapping[Path, Export]) -> dict[Path, Export]:
    """One machine with other packages must not void the work of all the others.

    The group's first export gets a note on each export that is left out.
    """
    groups: list[dict[Path, Export]] = []

    def conflict(export: Export, group: Mapping[Path, Export]) -> str | None:
        origins = [member.origin for member in group.values()]
        return next((d for o in origins for d in differences(export.origin, o)), None)

    def weight(group: Mapping[Path, Export]) -> tuple[int, int]:
        return len(group), sum(len(each.proposals) for each in group.values())

    for file, export in exports.items():
        home = next((group for group in groups if not conflict(export, group)), None)
        if home is None:
            groups.append({file: export})
        else:
            home[file] = export
    kept = max(groups, key=weight)
    notes = [
        words(remark("merge.unlike", shard=export.shard, why=conflict(export, kept)))
        for file, export in exports.items()
        if file not in kept and conflict(export, kept)
    ]
    file, first = next(iter(kept.items()))
    return kept | {file: first.model_copy(update={"notes": (*notes, *first.notes)})}


def require_origin(exports: Mapping[Path, Export], origin: Origin, name: str) -> None:
    """`name` says whose `origin` it is."""
    for file, export in exports.items():
        _refuse(file, name, differences(export.origin, origin))


def differences(one: Origin, other: Origin) -> Iterator[str]:
    yield from _source_differences(one.source, other.source)
    versions = relevant_versions(one.environment), relevant_versions(other.environment)
    for key, own, others in _unequal(*versions):
        yield f"another environment: {key} is {own}, against {others}"
    yield from _term_differences(one.terms, other.terms)


def _term_differences(one: Terms, other: Terms) -> Iterator[str]:
    for key, own, others in _unequal(dict(one), dict(other)):
        yield f"other settings: {key.replace('_', '-')} is {own}, against {others}"


def _source_differences(one: Source, other: Source) -> Iterator[str]:
    if one.tracked != other.tracked and one.commit != other.commit:
        yield f"another source: commit {one.commit}, against {other.commit}"
    elif one.tracked != other.tracked:
        yield "another source: uncommitted changes or line endings differ"
    for path in sorted(one.untracked.keys() & other.untracked.keys()):
        if one.untracked[path] != other.untracked[path]:
            yield f"another source: {path} differs"


def _unequal(
    one: Mapping[str, object], other: Mapping[str, object]
) -> Iterator[tuple[str, object, object]]:
    for key in sorted(one.keys() | other.keys()):
        if one.get(key) != other.get(key):
            yield key, one.get(key, "absent"), other.get(key, "absent")


def _refuse(file: Path, name: str, found: Iterator[str]) -> None:
    for difference in found:
        raise UserError(
            "stale-export",
            f"{file} does not fit {name}. It was made with {difference}.",
            "Run every shard on the same commit, with the same packages and options.",
        )


def _check_edits(root: Path, tests: frozenset[str], edits: Sequence[TextEdit]) -> None:
    for path in sorted({edit.path for edit in edits}):
        file = root / path
        if not (path in tests or is_test_data(path)) or file.resolve() != file:
            raise ValueError(f"it edits {path}, which is not test code")
        own = [edit.edit for edit in edits if edit.path == path]
        source = file.read_bytes()
        if not differ_in_numbers_only(source, apply(source, own), path):
            raise ValueError(f"it changes more than numbers in {path}")


def _contents(root: Path, paths: Sequence[str]) -> dict[str, str]:
    """The digests of the plain files. A job may or may not check submodules out."""
    digests = {}
    for path in paths:
        file = root / path
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as stream:
                digests[path] = digest(hashlib.file_digest(stream, "sha256").digest())
    return digests
