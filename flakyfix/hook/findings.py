"""Which changed numbers deserve a word. libcst is only loaded when one of them might."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from flakyfix.config.settings import Settings
from flakyfix.core.errors import FileError
from flakyfix.core.knobs import Knob, Number
from flakyfix.core.sites.literal import LiteralSite
from flakyfix.hook.change import Change
from flakyfix.hook.numbers import Pair, Written, differing, pair
from flakyfix.scan import Scan, scan, test_code
from flakyfix.scan.layout import is_within
from flakyfix.scan.names import Names
from flakyfix.scan.source import Source, Unreadable
from flakyfix.store.confirmed import confirmed_values

RAISED = 5
CUT = 0.5
OUTSIZED = 100_000
OUTSIZED_EPOCHS = 1_000
LARGE = 10_000  # from here up, RAISED times the largest knob of the same name is outsized too


class Finding(NamedTuple):
    slug: str  # work-raised, work-outsized or work-cut
    knob: Knob  # where it stands now
    old: Number | None  # the old value, or for new work the largest of its name


class Inspection:
    def __init__(
        self,
        change: Change,
        files: Sequence[str],
        settings: Settings,
        cache: Path | None,
    ) -> None:
        self._change = change
        self._settings = settings
        self._cache = cache
        self._names = Names(settings)
        self._files = files
        self._before: dict[str, bytes] = {}
        self._after: dict[str, bytes] = {}
        self._old: list[Written] = []
        self._new: list[Written] = []
        self.errors: list[FileError] = []

    def findings(self, asked: Collection[str]) -> list[Finding]:
        """What the change does to the `asked` files and folders."""
        differing_paths = self._change.paths()
        changed = test_code([*self._files, *differing_paths], self._settings) & {
            *differing_paths
        }
        mine = {path for path in changed if is_within(path, asked)}
        self._read(mine, report=True)
        if not any(map(self._suspicion, pair(self._old, self._new))):
            return []
        self._read(changed - mine, report=False)  # code may have moved from there
        suspects = [
            each
            for each in pair(self._old, self._new)
            if each.new.path in mine and self._suspicion(each)
        ]
        merged = {
            _identity(number)
            for path in {each.new.path for each in suspects}
            for number in differing(path, _parsed(self._change.merged(path)), None)
        }
        suspects = [each for each in suspects if _identity(each.new) not in merged]
        if not suspects:
            return []
        confirmed = confirmed_values(self._change.checkout.root)
        found = {
            (each.knob.path, each.knob.line, each.knob.column): each
            for each in self._judge(suspects)
        }
        return [
            each
            for _, each in sorted(found.items())
            if (each.knob.path, each.knob.name, each.knob.value) not in confirmed
        ]

    def _read(self, paths: Collection[str], *, report: bool) -> None:
        for path in sorted(paths):
            before, after = self._change.before(path), self._change.after(path)
            if before.splitlines() == after.splitlines():
                continue
            try:
                new = Source(after)
            except Unreadable as error:
                self.errors += [FileError(path, *error.args)] if report else []
                continue
            if old := _parsed(
                before
            ):  # else what is new cannot be told from what is untouched
                self._before[path], self._after[path] = before, after
                self._old += differing(path, old, new)
                self._new += differing(path, new, old)

    def _suspicion(self, changed: Pair) -> str:
        """The slug that a number gets if it turns out to be work."""
        old, new = changed
        meaning = self._names.meaning(new.label)
        if (
            (meaning.never and "(" not in new.label)
            or meaning.kind == "rate"
            or new.value < 1
        ):
            return ""
        if old and old.value >= 1:
            return (
                "work-raised"
                if new.value >= RAISED * old.value
                else "work-cut" * (new.value <= CUT * old.value)
            )
        is_epochs = "epoch" in (new.label + new.shape).lower()
        return "work-outsized" * (
            new.value >= (OUTSIZED_EPOCHS if is_epochs else LARGE)
        )

    def _judge(self, suspects: Sequence[Pair]) -> Iterator[Finding]:
        current = self._scan([each.new for each in suspects], self._after)
        self.errors += [error for error in current.errors if error.path in self._after]
        fresh = {knob for each in suspects for knob in _work_at(current, each.new)}
        vanished = []
        for old, new in suspects:
            slug = self._suspicion(Pair(old, new))
            knobs = _work_at(current, new)
            if old and slug == "work-cut" and not knobs:
                vanished.append((old, new))
            for knob in knobs:
                peers = [
                    each.value
                    for each in current.knobs
                    if each.name == knob.name and each not in fresh
                ]
                if old and slug != "work-outsized":
                    yield Finding(slug, knob, old.value)
                elif peers and knob.value >= max(LARGE, RAISED * max(peers)):
                    yield Finding(slug, knob, max(peers))
                elif knob.value >= (
                    OUTSIZED_EPOCHS if "epoch" in knob.name.lower() else OUTSIZED
                ):
                    yield Finding(slug, knob, None)
        if vanished:
            yield from self._cut_to_nothing(vanished, current)

    def _cut_to_nothing(
        self, pairs: Sequence[tuple[Written, Written]], current: Scan
    ) -> Iterator[Finding]:
        """A count that is now too small to be a knob is recognised in the old version."""
        earlier = self._scan([old for old, _ in pairs], self._before)
        decisions = current.decisions()
        for old, new in pairs:
            here = [
                each
                for each in decisions
                if (each.path, each.line, each.value) == new[:3] and not each.pinned
            ]
            for knob, now in zip(_work_at(earlier, old), here, strict=False):
                moved = replace(
                    knob,
                    sites=(
                        LiteralSite(
                            now.path,
                            now.line,
                            now.column,
                            knob.offset,
                            now.text,
                            now.value,
                        ),
                    ),
                    value=now.value,
                )
                yield Finding("work-cut", moved, old.value)

    def _scan(self, numbers: Sequence[Written], contents: Mapping[str, bytes]) -> Scan:
        paths = sorted({number.path for number in numbers})
        root = self._change.checkout.root
        return scan(
            root,
            self._files,
            self._settings,
            paths=paths,
            cache=self._cache,
            replaced=contents,
        )


def _work_at(result: Scan, number: Written) -> list[Knob]:
    return [
        knob
        for knob in result.knobs
        if (knob.path, knob.line, knob.value) == number[:3] and knob.kind == "work"
    ]


def _identity(number: Written) -> tuple[str, str, str, Number]:
    return number.path, number.function, number.label, number.value


def _parsed(data: bytes) -> Source | None:
    with contextlib.suppress(Unreadable):
        return Source(data)
    return None
