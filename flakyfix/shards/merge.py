"""`merge`: decides again on every change of some exports, and makes one patch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from flakyfix.core.binomial import count_of
from flakyfix.core.edits import apply
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.results import Cost, Report, TestResult
from flakyfix.core.shards import Shard
from flakyfix.git import patches
from flakyfix.lab.reporter import Patches, with_totals
from flakyfix.proof.guards import confirmation
from flakyfix.report import merged
from flakyfix.report.remarks import words
from flakyfix.shards import conflicts as combining
from flakyfix.shards.counts import Counts, Standing
from flakyfix.store.exports import Export, Proposal, TextEdit


def merge(root: Path, exports: Sequence[Export], finish: str) -> Patches:
    """`finish` is the command that makes the runs that a confirmation lacks."""
    exports = sorted(exports, key=lambda export: (export.started, export.finished))
    counts = Counts(exports)
    proposals = sorted(
        (p for e in exports for p in e.proposals), key=combining.precedence
    )
    results = _plain_results(exports)
    standing = []
    for proposal in proposals:
        failure = counts.failure_of(proposal)
        if failure is None:
            standing.append(proposal)
            continue
        for result in proposal.results:
            results[result.id] = merged.ruled_out(result, failure)

    proven = [proposal for proposal in standing if _is_proven(proposal, counts)]
    accepted, left_out = combining.compatible(proven, exports)
    unproven = [proposal for proposal in standing if not _is_proven(proposal, counts)]
    drafts, lost_drafts = combining.best_drafts(unproven, accepted, counts)
    notes = list(_incomplete(exports))
    for proposal, why in (*lost_drafts, *left_out):
        for result in proposal.results:
            results[result.id] = merged.left_out(result, why)
    notes += [remark("merge.left-out", test=p.test, why=why) for p, why in left_out]
    notes += combining.rival_drafts(drafts, unproven)
    for proposal in drafts:
        diff = _shown(_diff(root, proposal.edits))
        for result in _draft_results(proposal, counts, finish):
            results[result.id] = replace(result, diff=diff if result.draft else "")
    latest = {}  # a test that several changes reach was last confirmed with them all
    for proposal in accepted:
        diff = _shown(_diff(root, proposal.tested_edits))
        standings = {each.tally.case.id: each for each in counts.standings(proposal)}
        latest.update(standings)
        for result in proposal.results:
            tests = standings if result.id == proposal.test else [result.id]
            own = {test: standings[test].count for test in tests}
            results[result.id] = replace(merged.confirmed(result, own), diff=diff)

    patch, draft_patch = (
        _diff(root, combining.edits_of(accepted)),
        _diff(root, combining.edits_of(drafts)),
    )
    first, terms = exports[0], exports[0].origin.terms
    own_notes = dict.fromkeys(note for export in exports for note in export.notes)
    report = Report(
        tests=[merged.with_inert_commands(results[test]) for test in sorted(results)],
        cost=_cost(exports),
        diff=_shown(patch),
        draft_diff=_shown(draft_patch),
        max_flake=terms.max_flake,
        headroom=terms.headroom,
        quick=terms.quick,
        environment=first.shown_environment,
        repeat=merged.inert_command(first.repeat),
        notes=[*dict.fromkeys(map(words, notes)), *own_notes],
    )
    tallies = [each.tally for each in latest.values()]
    timings = [(tally.case.path, tally.timing) for tally in tallies if tally.timing]
    bounds = [each.count.bound for each in latest.values() if each.count.bound]
    return Patches(with_totals(report, timings, bounds), patch, draft_patch)


def _plain_results(exports: Sequence[Export]) -> dict[str, TestResult]:
    """Each test's latest result, but a finished one before any that ran out of time."""
    tests = [test for export in exports for test in export.tests]
    tests.sort(key=lambda test: (test.reason != Reason.BUDGET, test.runs > 0))
    return {test.id: _recounted(test) for test in tests}


def _recounted(test: TestResult) -> TestResult:
    count = count_of(test.runs, test.failures, test.flake_bound is not None)
    return replace(
        test, flake_bound=count.bound, flake_interval=count.interval, diff=""
    )


def _blocking_guards(proposal: Proposal) -> list[str]:
    """The guards that have not passed, and that more confirming runs cannot mend."""
    guards = proposal.results[0].guards
    return [
        g.name for g in guards if not g.passed and g.name != confirmation.GUARD.name
    ]


def _is_proven(proposal: Proposal, counts: Counts) -> bool:
    if not proposal.tallies or _blocking_guards(proposal):
        return False
    return not any(each.lacking for each in counts.standings(proposal))


def _draft_results(proposal: Proposal, counts: Counts, finish: str) -> list[TestResult]:
    tuned, *others = proposal.results
    if not proposal.tallies:
        assert tuned.draft
        count = count_of(tuned.draft.runs, 0, tuned.draft.flake_bound is not None)
        draft = replace(tuned.draft, flake_bound=count.bound)
        return [replace(_recounted(tuned), draft=draft)]
    standings = counts.standings(proposal)
    own = next(each for each in standings if each.tally.case.id == tuned.id)
    count = own.count
    if own.tally.sample_runs > max(own.counted, 1):
        count = count_of(own.tally.sample_runs, 0, own.tally.attempt is not None)
    missing = [*_blocking_guards(proposal), confirmation.GUARD.name]
    result = merged.draft(tuned, count, missing, _shortfall(standings), finish)
    see = remark("tune.see", test=tuned.id)
    return [result, *(merged.unconfirmed(other, see) for other in others)]


def _shortfall(standings: Sequence[Standing]) -> Remark:
    runs = sum(min(each.counted, each.needed) for each in standings)
    needed = sum(each.needed for each in standings)
    detail = remark("confirmation.unfinished", runs=runs, needed=needed)
    if any(each.is_displaced for each in standings):
        return remark("merge.displaced", detail=detail)
    return detail


def _diff(root: Path, edits: Sequence[TextEdit]) -> bytes:
    before = {edit.path: (root / edit.path).read_bytes() for edit in edits}
    if not before:
        return b""
    after = {
        path: apply(source, [each.edit for each in edits if each.path == path])
        for path, source in before.items()
    }
    return patches.diff(before, after, modes_from=root)


def _shown(diff: bytes) -> str:
    return diff.decode(errors="replace")


def _incomplete(exports: Sequence[Export]) -> Iterator[Remark]:
    """Names the shards that gave no export, and those that were stopped."""
    jobs: dict[tuple[int, str], dict[int, Export]] = defaultdict(dict)
    for export in sorted(exports, key=lambda each: each.finished):
        jobs[export.shard.count, export.split][export.shard.index] = export
    for (count, _), shards in jobs.items():
        for index in range(1, count + 1):
            shard = Shard(index, count)
            if index not in shards:
                yield remark("merge.missing", shard=shard)
            elif not shards[index].finished:
                yield _stopped(shards[index])
    for count, splits in Counter(count for count, _ in jobs).items():
        has_gap = any(len(jobs[key]) < count for key in jobs if key[0] == count)
        if splits > 1 and has_gap:
            yield remark("merge.other-split", count=count)


def _stopped(export: Export) -> Remark:
    tests = [test.id for test in export.tests if test.reason == Reason.BUDGET]
    if not tests:
        return remark("merge.stopped", shard=export.shard)
    named = [remark("plain.text", text=test) for test in tests]
    return remark("merge.stopped-before", shard=export.shard, tests=named)


def _cost(exports: Sequence[Export]) -> Cost:
    """A call counts once, however many copies of its export there are."""
    by_progress = sorted(exports, key=lambda export: export.cost.cpu_seconds)
    costs = {export.call: export.cost for export in by_progress}.values()
    runs: dict[str, int] = defaultdict(int)
    seconds: dict[str, float] = defaultdict(float)
    for cost in costs:
        for stage, made in cost.runs.items():
            runs[stage] += made
        for stage, spent in cost.stage_cpu_seconds.items():
            seconds[stage] = round(seconds[stage] + spent, 2)
    return Cost(
        cpu_seconds=round(sum(cost.cpu_seconds for cost in costs), 2),
        runs=dict(runs),
        stage_cpu_seconds=dict(seconds),
        reused_runs=sum(cost.reused_runs for cost in costs),
        wall_seconds=max(cost.wall_seconds for cost in costs),
    )
