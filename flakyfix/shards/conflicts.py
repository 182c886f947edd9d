"""Decides which of the exported changes can go into one patch."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from flakyfix.core.remarks import Remark, remark
from flakyfix.shards.counts import Counts
from flakyfix.store.exports import Export, Proposal, TextEdit

Together = Callable[[Proposal, Proposal], bool]


def precedence(proposal: Proposal) -> tuple[int, float, str]:
    """A change comes after those that it was tested with. Else, the best is first."""
    step = proposal.step if proposal.tested_edits != proposal.edits else 0
    saving = sum(tally.timing.saving for tally in proposal.tallies if tally.timing)
    return step, -saving, proposal.setting


def compatible(
    proven: Sequence[Proposal], together: Together
) -> tuple[list[Proposal], list[tuple[Proposal, Remark]]]:
    """Those that were confirmed together or do not meet, and why the others are out."""
    accepted: list[Proposal] = []
    left_out = []
    for proposal in proven:
        if any(other.edits == proposal.edits for other in accepted):
            continue
        tested = set(proposal.tested_edits)
        strangers = [
            other
            for other in accepted
            if tested.isdisjoint(other.edits) or not together(proposal, other)
        ]
        why = _meeting(proposal, strangers, together)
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
    """One for each test at most, the most advanced, and none that the patch edits."""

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


def share_an_export(exports: Sequence[Export], one: Proposal, other: Proposal) -> bool:
    """Whether one call has made both changes."""
    edits = {one.edits, other.edits}
    return any(edits <= {each.edits for each in e.proposals} for e in exports)


def _attempts(proposal: Proposal) -> object:
    return proposal.edits, {tally.attempt for tally in proposal.tallies} - {None}


def _meeting(
    proposal: Proposal, others: Iterable[Proposal], together: Together
) -> Remark | None:
    for other in others:
        common = sorted(_reached(proposal) & _reached(other))
        if common:
            return remark("merge.common-test", other=other.test, test=common[0])
        if _overlap(proposal, other):
            return remark("merge.same-place", other=other.test)
        files = sorted(_paths(proposal) & _paths(other))
        if files and not together(proposal, other):
            return remark("merge.common-file", other=other.test, path=files[0])
    return None


def _paths(proposal: Proposal) -> set[str]:
    return {tally.case.path for tally in proposal.tallies}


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
