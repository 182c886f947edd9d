"""The quantities that someone's change sets, for `verify` to review."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Knob, Number, Place
from flakyfix.core.sites import Site
from flakyfix.edits.shifted import ShiftedSite
from flakyfix.git.revision import Revision
from flakyfix.scan import Scan
from flakyfix.scan.names import Names
from flakyfix.scan.versions import Versions, Written

# `tune` leaves at least this many rows. A shorter slice takes a look at the first few.
_MIN_ROWS = 10

_OldValues = dict[Knob, Number | None]


@dataclass(frozen=True)
class Edited:
    """A number that changed together with its repeats is one knob here."""

    old_values: _OldValues  # None where the source had none
    knobs: list[Knob]  # those, and the knobs that did not change
    old_sites: list[Site]  # what the sites of `old_values` have replaced


def find_edited(
    revision: Revision,
    old: Scan,
    new: Scan,
    paths: Sequence[str],
    settings: Settings,
    knobs_only: bool,
) -> Edited:
    """With `knobs_only`, the knobs of new code do not count as edited."""
    versions = Versions(old, new, paths)
    changes = _Changes(versions, old, new, Names(settings))
    edited = dict(changes.rewritten(revision.untraced_origins))
    if knobs_only:
        edited = {knob: was for knob, was in edited.items() if was is not None}
    edited.update(changes.changed())
    for knob in changes.added():
        edited.setdefault(knob, None)

    old_values = changes.joined(edited)
    places = {(site.path, site.offset) for knob in old_values for site in knob.sites}
    unchanged = [knob for knob in new.knobs if knob.place not in places]
    knobs = sorted([*old_values, *unchanged], key=lambda knob: knob.place)
    replaced: list[Site] = [
        before.site for before, after in versions.pairs if after.place in places
    ]
    return Edited(old_values, knobs, replaced)


class _Changes:
    """What two scans say of the numbers that differ between them."""

    def __init__(self, versions: Versions, old: Scan, new: Scan, names: Names) -> None:
        self._names = names
        self._paths = versions.paths
        self._unpaired = versions.new
        self._added = list(filter(versions.is_addition, versions.new))
        self._changed = [
            (before, after)
            for before, after in versions.pairs
            if before.site.value != after.site.value
        ]
        self._earlier = {after.place: before for before, after in versions.pairs}
        self._old = {knob.place: knob for knob in (*old.knobs, *old.candidates)}
        self._new = {knob.place: knob for knob in (*new.knobs, *new.candidates)}
        self._pinned = new.analysis().pinned_lines

    def rewritten(
        self, old_ids: Mapping[str, str]
    ) -> Iterator[tuple[Knob, Number | None]]:
        """The knobs in new places, each with the value that its tests had instead.

        That is a default that it overrides, or a knob that was moved or renamed.
        """
        olds = [knob for knob in self._old.values() if not knob.is_candidate]
        kept = {before.place for before in self._earlier.values()}
        gone = {knob.place for knob in olds if knob.path in self._paths} - kept
        for number in self._unpaired:
            knob = self._new.get(number.place)
            if knob is None or knob.is_candidate:
                continue
            tests = {old_ids.get(test, test) for test in knob.tests}
            likeness = {
                old: (old.name == knob.name, old.place in gone, old.value == knob.value)
                for old in olds
                if not tests.isdisjoint(old.tests)
                and (
                    old.name == knob.name
                    or (old.kind == knob.kind and old.place in gone)
                )
            }
            was = max(likeness, key=likeness.__getitem__, default=None)
            if was is None:
                yield knob, None
                continue
            gone.discard(was.place)
            if was.value != knob.value:
                yield knob, was.value

    def changed(self) -> Iterator[tuple[Knob, Number]]:
        """The numbers that are or were a knob or a candidate, with their old values."""
        for before, after in self._changed:
            knob = self._new.get(after.place)
            was = self._old.get(before.place)
            if knob is None and was is not None and self._may_be_edited(after):
                # It was cut so far that it no longer looks like work.
                knob = replace(_knob_at(after, was.name), kind=was.kind, form=was.form)
                tests = tuple(test for test in after.tests if test in was.tests)
                knob = replace(knob, tests=tests, is_candidate=was.is_candidate)
            if knob is not None:
                yield knob, before.site.value

    def added(self) -> Iterator[Knob]:
        """The arguments and slices that limit the work of code that was there."""
        for number in self._added:
            name, value = number.slot.label, number.site.value
            if number.place in self._new:
                yield self._new[number.place]
            elif not isinstance(value, int) or not self._may_be_edited(number):
                continue
            elif number.is_data_slice and value >= _MIN_ROWS:
                yield replace(_knob_at(number, "rows"), is_candidate=True)
            elif number.is_keyword and self._names.meaning(name).kind == "work":
                yield _knob_at(number, name)

    def joined(self, edited: _OldValues) -> _OldValues:
        """Each knob with the sites that changed alike, and no knob twice."""
        knobs = {knob.place: knob for knob in edited}
        joined: _OldValues = {}
        # A named knob goes first, so that the report calls the quantity by its name.
        for knob in sorted(edited, key=lambda knob: (knob.is_candidate, knob.place)):
            if any(_covers(other, knob) for other in joined):
                continue
            was = edited[knob]
            alike = self._changed_alike(knob, was, edited)
            repeats = [each for each in alike if self._is_repeat(each, knob, knobs)]
            peers = self._distinct_peers(knob, was)
            joined[replace(knob, sites=(*knob.sites, *repeats), peers=peers)] = was
        return joined

    def _may_be_edited(self, number: Written) -> bool:
        is_amount = number.site.value > 0 and not number.is_meant_to_fail
        is_pinned = number.site.line in self._pinned[number.site.path]
        return is_amount and bool(number.tests) and not is_pinned

    def _changed_alike(
        self, knob: Knob, was: Number | None, edited: _OldValues
    ) -> Iterator[Site]:
        """The numbers of the knob's tests that have made the same move."""
        if knob.kind == "rate":
            return
        if was is None:
            for other, other_was in edited.items():
                is_alike = other_was is None and other.value == knob.value
                if is_alike and not set(other.tests).isdisjoint(knob.tests):
                    yield other.sites[0]
            return
        for before, after in self._changed:
            if set(after.tests).isdisjoint(knob.tests):
                continue
            shift = after.site.value - knob.value
            if before.site.value - was != shift:
                continue
            if shift == 0:
                yield after.site
            elif shift == 1 and after.is_checked:  # a history holds the start too
                yield ShiftedSite(**vars(after.site), shift=1)

    def _is_repeat(self, site: Site, knob: Knob, edited: dict[Place, Knob]) -> bool:
        place = (site.path, site.offset)
        if place == knob.place or place in dict(knob.peers):
            return False
        other = edited.get(place)
        if other is None or other.is_candidate or knob.is_candidate:
            return True
        # Two named counts, such as warm-up and draws, each need their own headroom.
        return f"{site.path}:{site.line}" in knob.echoes or self._was_echo(place, knob)

    def _was_echo(self, place: Place, knob: Knob) -> bool:
        """Small numbers are equal by chance too often for the scan to link them."""
        if place not in self._earlier or knob.place not in self._earlier:
            return False
        was = self._old.get(self._earlier[knob.place].place)
        site = self._earlier[place].site
        return was is not None and f"{site.path}:{site.line}" in was.echoes

    def _distinct_peers(
        self, knob: Knob, was: Number | None
    ) -> tuple[tuple[Place, Number], ...]:
        """Rows that were equal in this column differ in another, and may stay equal."""
        peers = []
        for place, value in knob.peers:
            earlier = self._earlier.get(place)
            if earlier is None or earlier.site.value != was:
                peers.append((place, value))
        return tuple(peers)


def _knob_at(number: Written, name: str) -> Knob:
    return Knob((number.site,), name, "work", number.site.value, number.tests)


def _covers(joined: Knob, knob: Knob) -> bool:
    """Whether `knob` is one of the sites of `joined`, in every test that it reaches."""
    return knob.sites[0] in joined.sites and set(joined.tests).issuperset(knob.tests)
