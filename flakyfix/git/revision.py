"""A change to verify: each file before and after it."""

import codecs
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from flakyfix.config.pytest_names import PytestNames
from flakyfix.core.errors import UserError
from flakyfix.edits.data_file import SUFFIXES
from flakyfix.git import moves, old_tests, patches, transplant
from flakyfix.git.checkout import Checkout

# By path, a file's content. None where there is no such file.
Contents = dict[str, bytes | None]

_DEFAULT_NAMES = PytestNames()
# Text in UTF-16 has a zero byte within its first few characters.
_SNIFFED_BYTES = 100


@dataclass(frozen=True)
class Revision:
    """`before` and `after` have the same paths."""

    before: Contents
    after: Contents
    # New id -> old id, for the moved tests whose old code could not be put at the new.
    untraced_origins: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_checkout(cls, checkout: Checkout, ref: str | None) -> "Revision":
        """The files on disk against HEAD, or against where HEAD left `ref`."""
        base = checkout.fork_point(ref) if ref else checkout.commit("HEAD")
        changed = checkout.changed_since(base, deleted=True)
        paths = [path for path in changed if path.endswith((".py", *SUFFIXES))]
        before = {p: checkout.content(base, p) if base else None for p in paths}
        return cls(before, _on_disk(checkout, paths))

    @classmethod
    def of_patch(cls, checkout: Checkout, file: Path) -> "Revision":
        """The patch may be applied already."""
        saved = _read_patch(file)
        # An editor or a mail program may have changed the line ends.
        spellings = dict.fromkeys([saved, saved.replace(b"\r\n", b"\n")])
        errors = []
        for is_applied in (False, True):
            for patch in spellings:
                try:
                    other = patches.patched(checkout.root, patch, is_applied)
                except UserError as error:
                    errors.append(error)
                    continue
                present = _on_disk(checkout, other)
                return cls(other, present) if is_applied else cls(present, other)
        raise errors[0]

    def differing(self) -> list[str]:
        """The paths that differ in more than their line ends."""
        return sorted(
            path
            for path in self.after
            if _lines(self.before[path]) != _lines(self.after[path])
        )

    def following_moves(
        self, is_test_code: Callable[[str], bool], names: PytestNames = _DEFAULT_NAMES
    ) -> "Revision":
        """The same change, as if tests and their files had never moved."""
        paths = [path for path in self.after if is_test_code(path)]
        removed = _only_in(self.before, self.after, paths)
        added = _only_in(self.after, self.before, paths)
        moved_files = moves.moved_files(removed, added, names)
        before, after = dict(self.before), dict(self.after)
        for new_path, old_path in moved_files.items():
            before[new_path] = before.pop(old_path)
            del after[old_path]
            paths.remove(old_path)

        old_code = {path: before[path] for path in paths}
        new_code = {path: after[path] for path in paths}
        moved_tests = moves.moved_tests(old_code, new_code, names)
        old_code, placed = old_tests.place_old_tests(old_code, moved_tests, names)
        before |= old_code
        if moved_files or placed:
            stale_words = old_tests.module_words(moved_files)
            for path, source in old_code.items():
                newer = new_code[path]
                if source and newer:
                    before[path] = transplant.with_imports_of(
                        source, newer, stale_words
                    )

        untraced = {n.id: old.id for n, old in moved_tests.items() if n not in placed}
        return Revision(before, after, untraced)


def _read_patch(file: Path) -> bytes:
    if not file.is_file():
        raise UserError("bad-patch", f"There is no file {file}.")
    if file.stat().st_size > patches.MAX_PATCH_BYTES:
        raise UserError(
            "bad-patch", f"{file} is larger than {patches.MAX_PATCH_BYTES:,} bytes."
        )
    saved = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    if b"\0" in saved[:_SNIFFED_BYTES]:
        raise UserError(
            "bad-patch",
            f"{file} is UTF-16 or binary, which git cannot apply.",
            "PowerShell's > writes UTF-16; use `git diff --output FILE`.",
        )
    if not saved.endswith(b"\n"):
        saved += b"\n"
    return saved


def _on_disk(checkout: Checkout, paths: Iterable[str]) -> Contents:
    return {path: checkout.on_disk(path) for path in paths}


def _only_in(side: Contents, other: Contents, paths: Iterable[str]) -> dict[str, bytes]:
    found = {}
    for path in paths:
        content = side[path]
        if content is not None and other[path] is None:
            found[path] = content
    return found


def _lines(content: bytes | None) -> list[bytes] | None:
    return None if content is None else content.splitlines()
