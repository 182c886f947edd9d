"""Decides which of the exported changes can go into one patch."""

from collections.abc import Iterable, Iterator, Sequence

from flakyfix.core.remarks import Remark, remark
from flakyfix.shards.counts import Counts
from flakyfix.store.exports import Export, Proposal, TextEdit


class _Calls:
    """What the calls that tuned have seen of each other's changes."""

    def __init__(self, exports: Sequence[Export]) -> None:
        made = [export.proposals for export in exports if not export.only_adds_runs]
        self._made = [{each.edits for each in own} for own in made]
        self._patches = [{p.edits for p in own if not p.ran_alone} for own in made]

    def made_both(self, one: Proposal, other: Proposal) -> bool:
        return any({one.edits, other.edits} <= own for own in self._made)

    def ran_both(self, one: Proposal, other: Proposal) -> bool:
        """A call runs whole files with its patch, but with each draft alone."""
        return any({one.edits, other.edits} <= own for own in self._patches)


def precedence(proposal: Proposal) -> tuple[int, float, str]:
    """Changes go by their saving, but after any that they were tested on top of."""
    step = proposal.step if proposal.tested_edits != proposal.edits else 0
    saving = sum(tally.timing.saving for tally in proposal.tallies if tally.timing)
    return step, -saving, proposal.setting


def compatible(
    proven: Sequence[Proposal], exports: Sequence[Export]
) -> tuple[list[Proposal], list[tuple[Proposal, Remark]]]:
    """The changes that can go into one patch, and why each other one is left out."""
    calls = _Calls(exports)
    accepted: list[Proposal] = []
    left_out = []
    for proposal in proven:
        if any(other.edits == proposal.edits for other in accepted):
            continue
        tested = set(proposal.tested_edits)
        strangers = [
            other
            for other in accepted
            if tested.isdisjoint(other.edits) or not calls.made_both(proposal, other)
        ]
        why = _meeting(proposal, strangers, calls)
        why = why or _unused_default(proposal, accepted, calls)
        if why is None and not tested <= {*proposal.edits, *edits_of(accepted)}:
            why = remark("merge.needs-other")
        if why:
            left_out.append((proposal, why))
        else:
            accepted.append(proposal)
    return accepted, left_out


def best_drafts(
    unproven: Sequence[Proposal], accepted: Sequence[Proposal], counts: Counts
) -> tuple[list[Proposal], list[tuple[Proposal, Remark]]]:
    """Each test's draft that is nearest to its proof, unless another edit is there."""

    def progress(proposal: Proposal) -> tuple[bool, int]:
        return not proposal.tallies, sum(s.lacking for s in counts.standings(proposal))

    drafts: list[Proposal] = []
    lost = []
    settled = {test for proposal in accepted for test in _reached(proposal)}
    for proposal in sorted(unproven, key=progress):
        if proposal.test in settled:
            continue
        rivals = [other for other in (*accepted, *drafts) if _overlap(proposal, other)]
        if rivals:
            lost.append((proposal, remark("merge.same-place", other=rivals[0].test)))
        else:
            drafts.append(proposal)
            settled.add(proposal.test)
    return drafts, lost


def rival_drafts(
    drafts: Sequence[Proposal], unproven: Sequence[Proposal]
) -> Iterator[Remark]:
    for draft in drafts:
        rivals = [other for other in unproven if other.test == draft.test]
        if any(_attempts(other) != _attempts(draft) for other in rivals):
            yield remark("merge.other-draft", test=draft.test)


def _attempts(proposal: Proposal) -> object:
    return proposal.edits, {tally.attempt for tally in proposal.tallies} - {None}


def _meeting(
    proposal: Proposal, others: Iterable[Proposal], calls: _Calls
) -> Remark | None:
    for other in others:
        common = sorted(_reached(proposal) & _reached(other))
        if common:
            return remark("merge.common-test", other=other.test, test=common[0])
        if _overlap(proposal, other):
            return remark("merge.same-place", other=other.test)
        files = sorted(_paths(proposal) & _paths(other))
        if files and not calls.ran_both(proposal, other):
            return remark("merge.common-file", other=other.test, path=files[0])
    return None


def _unused_default(
    proposal: Proposal, accepted: Sequence[Proposal], calls: _Calls
) -> Remark | None:
    """A change must not count on a test that another call gives the same keyword."""
    patch = [*accepted, proposal]
    for relying in patch:
        for keyword, tests in ((r.keyword, set(r.tests)) for r in relying.reliances):
            takers = [each for each in patch if tests & _given(each, keyword)]
            strangers = [each for each in takers if not calls.made_both(relying, each)]
            if strangers and not tests.difference(
                *(_given(t, keyword) for t in takers)
            ):
                other = strangers[0] if relying is proposal else relying
                return remark("merge.common-default", other=other.test, name=keyword)
    return None


def _given(proposal: Proposal, keyword: str) -> set[str]:
    """The test functions that it gives this keyword."""
    changes = (change for result in proposal.results for change in result.changes)
    if any(change.narrowed and change.name == keyword for change in changes):
        return {tally.case.function for tally in proposal.tallies}
    return set()


def _paths(proposal: Proposal) -> set[str]:
    reached = (tally.case.path for tally in proposal.tallies)
    return {*reached, *proposal.files, *(edit.path for edit in proposal.edits)}


def _reached(proposal: Proposal) -> set[str]:
    return {tally.case.id for tally in proposal.tallies}


def _overlap(one: Proposal, other: Proposal) -> bool:
    """Edits that merely touch count too, as two additions at one place would."""
    return any(
        a.path == b.path
        and a.offset <= b.offset + len(b.edit.old)
        and b.offset <= a.offset + len(a.edit.old)
        for a in one.edits
        for b in other.edits
    )


def edits_of(proposals: Iterable[Proposal]) -> list[TextEdit]:
    return [edit for proposal in proposals for edit in proposal.edits]
