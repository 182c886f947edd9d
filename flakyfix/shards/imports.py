"""Reads exports, and refuses those that do not fit this checkout or each other."""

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
from flakyfix.run.workspace import Workspace
from flakyfix.scan import test_code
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
        require_origin({file: export}, exports[files[0]].origin, str(files[0]))
        try:
            for proposal in export.proposals:
                check(proposal.edits)
                check(proposal.tested_edits)
        except ValueError as error:
            raise export_files.bad_export(file, str(error)) from None
        except UserError as error:
            raise export_files.bad_export(file, error.message.rstrip(".")) from None
    return exports


def require_origin(exports: Mapping[Path, Export], origin: Origin, name: str) -> None:
    """`name` says whose `origin` it is."""
    for file, export in exports.items():
        _refuse(file, name, differences(export.origin, origin))


def differences(one: Origin, other: Origin) -> Iterator[str]:
    yield from _source_differences(one.source, other.source)
    for key, own, others in _unequal(one.environment, other.environment):
        yield f"another environment: {key} is {own}, against {others}"
    for key, own, others in _unequal(dict(one.terms), dict(other.terms)):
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
        if path not in tests or file.resolve() != file:
            raise ValueError(f"it edits {path}, which is not test code")
        own = [edit.edit for edit in edits if edit.path == path]
        source = file.read_bytes()
        if not differ_in_numbers_only(source, apply(source, own)):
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
