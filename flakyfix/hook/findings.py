"""Which changed numbers deserve a word.

The scanner decides what is a knob. It is only asked, and libcst only imported, once a
number has changed enough to matter.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from flakyfix.config.settings import Settings
from flakyfix.core.errors import FileError
from flakyfix.core.knobs import Knob, Number
from flakyfix.hook.change import Changeset
from flakyfix.hook.comparison import ChangedNumber, Comparison, OwnNumbers
from flakyfix.scan import NumberDecision, Scan, scan
from flakyfix.scan.layout import is_within
from flakyfix.scan.names import Names
from flakyfix.scan.preview import WrittenNumber
from flakyfix.store.confirmed import ConfirmedValue, confirmed_values

# Doubling a count is an everyday cure for a flaky test. Five times is worth measuring.
RAISED_FACTOR = 5
# With half the samples, a standard error grows by 41%, which can use up a margin.
CUT_FACTOR = 0.5
# So many steps or samples take noticeable time even when each is cheap.
OUTSIZED = 100_000
# An epoch is a whole pass over the data.
OUTSIZED_EPOCHS = 1_000
# From here up, new work is outsized too if it dwarfs the other knobs of its name.
LARGE = 10_000

_EVERYWHERE = (".",)


class Slug(StrEnum):
    """The kinds of finding."""

    RAISED = "work-raised"
    OUTSIZED = "work-outsized"
    CUT = "work-cut"


class WorkFinding(NamedTuple):
    """A work knob that the change has raised, cut or added."""

    slug: Slug
    knob: Knob  # as it stands now
    old: Number | None  # the old value, or for new work the largest of its name
    base: str | None  # the commit that it was compared with


class Inspection:
    """One run of the hook. `errors` are the asked files that could not be read."""

    def __init__(
        self,
        change: Changeset,
        files: Sequence[str],
        settings: Settings,
        cache: Path | None,
    ) -> None:
        self.errors: list[FileError] = []
        self._root = change.checkout.root
        self._files = files
        self._settings = settings
        self._cache = cache
        self._names = Names(settings)
        self._numbers = OwnNumbers(change, files, settings)

    def findings(self, asked: Collection[str]) -> list[WorkFinding]:
        """What the change does to the `asked` files and folders, in source order."""
        suspects = self._suspects(asked, read=asked)
        self.errors = list(self._numbers.comparisons[0].errors)
        if suspects:  # the code may have moved here from any other file
            suspects = self._suspects(asked, read=_EVERYWHERE)
        if not suspects:
            return []
        current = self._scan_change(suspects)
        findings = list(self._findings_among(suspects, current))
        confirmed = {
            finding
            for value in confirmed_values(self._root)
            for finding in _confirmed_by(value, findings, current)
        }
        by_place = {
            (each.knob.path, each.knob.line, each.knob.column): each
            for each in findings
            if each not in confirmed
        }
        return [by_place[place] for place in sorted(by_place)]

    def _suspects(
        self, asked: Collection[str], read: Collection[str]
    ) -> dict[ChangedNumber, Slug]:
        """The numbers that get a finding if they turn out to be work."""
        suspects = {}
        for number in self._numbers.within(read):
            slug = self._suspicion(number.old, number.new)
            if slug is not None and is_within(number.new.path, asked):
                suspects[number] = slug
        return suspects

    def _suspicion(self, old: WrittenNumber | None, new: WrittenNumber) -> Slug | None:
        meaning = self._names.meaning(new.label)
        # The label of a positional argument names the callee, and not the number.
        is_ruled_out = meaning.never and not new.is_positional
        if is_ruled_out or meaning.kind == "rate" or new.value < 1:
            return None
        if old is None or old.value < 1:
            if new.value >= min(LARGE, _outsized_from(new.label + new.shape)):
                return Slug.OUTSIZED
        elif new.value >= RAISED_FACTOR * old.value:
            return Slug.RAISED
        elif new.value <= CUT_FACTOR * old.value:
            return Slug.CUT
        return None

    def _scan_change(self, suspects: Collection[ChangedNumber]) -> Scan:
        contents: dict[str, bytes] = {}
        for comparison in self._numbers.comparisons:
            contents.update(comparison.after)
        current = self._scan([number.new for number in suspects], contents)
        self.errors += [error for error in current.errors if error.path in contents]
        return current

    def _findings_among(
        self, suspects: Mapping[ChangedNumber, Slug], current: Scan
    ) -> Iterator[WorkFinding]:
        knobs = {number: _work_at(current, number.new) for number in suspects}
        changed = {knob for found in knobs.values() for knob in found}
        established = [knob for knob in current.knobs if knob not in changed]

        for number, slug in suspects.items():
            base = number.comparison.base
            for knob in knobs[number]:
                if slug is Slug.OUTSIZED:
                    if not _lowers_default(knob, current):
                        yield from _if_outsized(knob, established, base)
                elif number.old is not None:
                    yield WorkFinding(slug, knob, number.old.value, base)

        cuts = [number for number, slug in suspects.items() if slug is Slug.CUT]
        no_longer_knobs = [number for number in cuts if not knobs[number]]
        for comparison in self._numbers.comparisons:
            yield from self._cut_to_nothing(no_longer_knobs, comparison, current)

    def _cut_to_nothing(
        self, numbers: Sequence[ChangedNumber], comparison: Comparison, current: Scan
    ) -> Iterator[WorkFinding]:
        """Recognise in the old version a count that is now too small for a knob."""
        olds = {}
        for number in numbers:
            if number.old is not None and number.comparison is comparison:
                olds[number.new] = number.old
        if not olds:
            return
        earlier = self._scan(olds.values(), comparison.before)
        unpinned = [each for each in current.decisions() if not each.pinned]
        for new, old in olds.items():
            places = [each for each in unpinned if _is_at(each, new)]
            for knob, place in zip(_work_at(earlier, old), places, strict=False):
                yield WorkFinding(
                    Slug.CUT, _moved(knob, place), old.value, comparison.base
                )

    def _scan(
        self, numbers: Collection[WrittenNumber], contents: Mapping[str, bytes]
    ) -> Scan:
        return scan(
            self._root,
            self._files,
            self._settings,
            paths=sorted({number.path for number in numbers}),
            cache=self._cache,
            replaced=contents,
            with_candidates=False,
        )


def _confirmed_by(
    confirmed: ConfirmedValue, findings: Sequence[WorkFinding], current: Scan
) -> list[WorkFinding]:
    """The findings about the number that was confirmed, and not about a namesake.

    A line would not tell them apart for long, since edits and formatters move it.
    """
    path, name, value, test, old = confirmed

    def fits(knob: Knob) -> bool:
        if (knob.path, knob.name, knob.value) != (path, name, value):
            return False
        if not test or test in knob.tests:
            return True
        is_extended = test.startswith(knob.tests)
        return is_extended and current.analysis().reach.origin_of(test) in knob.tests

    fitting = [each for each in findings if fits(each.knob)]
    if not fitting or not test:
        return fitting
    same_move = [each for each in fitting if each.old == old]
    # The old value differs if the user had changed the number before it was tuned.
    # A number that has the value without being flagged is the likelier one, though.
    unflagged = set(filter(fits, current.knobs)) - {each.knob for each in fitting}
    return same_move or ([] if unflagged else fitting)


def _outsized_from(name: str) -> int:
    return OUTSIZED_EPOCHS if "epoch" in name.lower() else OUTSIZED


def _lowers_default(knob: Knob, result: Scan) -> bool:
    """A new keyword that asks for less than the library would do adds no work."""
    default = result.analysis().library_default(knob)
    return default is not None and knob.value <= default


def _if_outsized(
    knob: Knob, established: Sequence[Knob], base: str | None
) -> Iterator[WorkFinding]:
    namesakes = [other.value for other in established if other.name == knob.name]
    if namesakes and knob.value >= max(LARGE, RAISED_FACTOR * max(namesakes)):
        yield WorkFinding(Slug.OUTSIZED, knob, max(namesakes), base)
    elif knob.value >= _outsized_from(knob.name):
        yield WorkFinding(Slug.OUTSIZED, knob, None, base)


def _is_at(found: Knob | NumberDecision, number: WrittenNumber) -> bool:
    is_on_line = found.path == number.path and found.line == number.line
    return is_on_line and found.value == number.value


def _work_at(result: Scan, number: WrittenNumber) -> list[Knob]:
    return [
        knob for knob in result.knobs if knob.kind == "work" and _is_at(knob, number)
    ]


def _moved(knob: Knob, now: NumberDecision) -> Knob:
    """An old knob with its present place and value, to be shown and never edited."""
    site = replace(
        knob.sites[0],
        path=now.path,
        line=now.line,
        column=now.column,
        text=now.text,
        value=now.value,
    )
    return replace(knob, sites=(site,), value=now.value)
