"""A change to verify: each file before and after it, and the knobs that it edits."""

import codecs
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from flakyfix.config.pytest_names import PytestNames
from flakyfix.core.errors import UserError
from flakyfix.core.knobs import Knob, Number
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
    # From `following_moves`: the old id of each moved test that keeps it in `before`.
    untraced_origins: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_checkout(cls, checkout: Checkout, ref: str | None) -> "Revision":
        """The files on disk against HEAD, or against where HEAD left `ref`."""
        base = checkout.commit("HEAD")
        if ref:
            base = checkout.fork_point(ref)
        changed = checkout.changed_since(base, deleted=True)
        paths = [path for path in changed if path.endswith((".py", *SUFFIXES))]
        before: Contents = dict.fromkeys(paths)
        if base:
            before = {path: checkout.content(base, path) for path in paths}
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

    def edited_knobs(
        self, old: Sequence[Knob], new: Sequence[Knob]
    ) -> dict[Knob, Number | None]:
        """The knobs of `new` that the change sets, each with its old value if any.

        `old` comes from a scan of `before`, and `new` from one of `after`.
        """
        pairing = _Pairing(self, old, new)
        edited: dict[Knob, Number | None] = {}
        for knob, earlier in pairing.earlier_knobs().items():
            if earlier is None and not knob.is_added:
                edited[knob] = None
            elif earlier is not None and earlier.value != knob.value:
                edited[knob] = earlier.value
        return edited


@dataclass(frozen=True)
class _Block:
    """A run of lines in the diff of one file."""

    path: str
    index: int
    is_changed: bool


class _Pairing:
    """Finds, for each knob in a changed file, the knob that it was before."""

    def __init__(
        self, revision: Revision, old: Sequence[Knob], new: Sequence[Knob]
    ) -> None:
        self._origins = revision.untraced_origins
        self._old = old
        self._old_blocks: dict[Knob, _Block] = {}
        self._new_blocks: dict[Knob, _Block] = {}
        old_by_path, new_by_path = _by_path(old), _by_path(new)
        for path in revision.differing():
            matcher = SequenceMatcher(
                None,
                _lines(revision.before[path]) or [],
                _lines(revision.after[path]) or [],
            )
            for index, opcode in enumerate(matcher.get_opcodes()):
                tag, old_start, old_end, new_start, new_end = opcode
                block = _Block(path, index, tag != "equal")
                for knob in old_by_path[path]:
                    if old_start < knob.line <= old_end:
                        self._old_blocks[knob] = block
                for knob in new_by_path[path]:
                    if new_start < knob.line <= new_end:
                        self._new_blocks[knob] = block

    def earlier_knobs(self) -> dict[Knob, Knob | None]:
        pairs: dict[Knob, Knob | None] = dict.fromkeys(self._new_blocks)
        free = list(self._old_blocks)
        # From the surest sign of being the same knob to the weakest.
        for rule in (self._in_place, self._moved, self._same_role):
            self._pair(pairs, free, rule)
        for knob in pairs:
            # A new argument at a call overrides the default that reached the test.
            defaults = (old for old in self._old if self._same_role(old, knob))
            pairs[knob] = pairs[knob] or next(defaults, None)
        for rule in (self._same_lines, self._renamed):
            self._pair(pairs, free, rule)
        return {
            knob: earlier
            for knob, earlier in pairs.items()
            if earlier or self._new_blocks[knob].is_changed
        }

    def _pair(
        self,
        pairs: dict[Knob, Knob | None],
        free: list[Knob],
        rule: Callable[[Knob, Knob], bool],
    ) -> None:
        for knob in [knob for knob in pairs if pairs[knob] is None]:
            earlier = next((old for old in free if rule(old, knob)), None)
            if earlier is not None:
                free.remove(earlier)
                pairs[knob] = earlier

    def _in_place(self, old: Knob, new: Knob) -> bool:
        # The lines alone can mislead: a diff may align one test with another.
        return self._same_lines(old, new) and self._share_a_test(old, new)

    def _moved(self, old: Knob, new: Knob) -> bool:
        return old.value == new.value and self._same_role(old, new)

    def _same_role(self, old: Knob, new: Knob) -> bool:
        return old.name == new.name and self._share_a_test(old, new)

    def _same_lines(self, old: Knob, new: Knob) -> bool:
        return old.name == new.name and self._old_blocks[old] == self._new_blocks[new]

    def _renamed(self, old: Knob, new: Knob) -> bool:
        return old.kind == new.kind and self._share_a_test(old, new)

    def _share_a_test(self, old: Knob, new: Knob) -> bool:
        return any(self._origins.get(test, test) in old.tests for test in new.tests)


def _by_path(knobs: Iterable[Knob]) -> defaultdict[str, list[Knob]]:
    found = defaultdict(list)
    for knob in knobs:
        found[knob.path].append(knob)
    return found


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
    files: Contents = dict.fromkeys(paths)
    for path in files:
        file = checkout.root / path
        if file.is_file():
            files[path] = file.read_bytes()
    return files


def _only_in(side: Contents, other: Contents, paths: Iterable[str]) -> dict[str, bytes]:
    found = {}
    for path in paths:
        content = side[path]
        if content is not None and other[path] is None:
            found[path] = content
    return found


def _lines(content: bytes | None) -> list[bytes] | None:
    return None if content is None else content.splitlines()
