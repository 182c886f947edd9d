"""Runs really differ, or the test is seen to be free of randomness."""

from collections.abc import Sequence

from flakyfix.core.findings import Finding, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Outcome, may_be_random
from flakyfix.proof.evidence import Evidence, Guard

_RUNS_TO_COMPARE = 3


class DistinctRuns:
    """Tells whether a run really differs from all those before it."""

    def __init__(self) -> None:
        self._fingerprints: set[int] = set()

    def admits(self, run: Outcome) -> bool:
        is_new = run.fingerprint not in self._fingerprints
        self._fingerprints.add(run.fingerprint)
        if is_new or not run.drawn:
            return is_new
        # Beside a source that we cannot see, draws may be beside the point. They
        # count once the asserted values have been seen to vary.
        return len(self._fingerprints) > 1 or not _has_unseen_source(run)


def _has_unseen_source(run: Outcome) -> bool:
    """A device is seeded along with the generator that was seen to be used."""
    return any(source != "device" for source in run.hidden)


def distinct_runs(runs: Sequence[Outcome]) -> int:
    return sum(map(DistinctRuns().admits, runs))


def unseen_sources(runs: Sequence[Outcome]) -> list[Remark]:
    hidden = sorted({source for run in runs for source in run.hidden})
    unvaried = sorted({seed for run in runs for seed in run.unvaried})
    sources = [remark(f"hidden.{source}") for source in hidden]
    sources += [remark("plain.text", text=seed) for seed in unvaried]
    return sources or [remark("hidden.unknown")]


def check(evidence: Evidence) -> Finding:
    runs = evidence.sample()
    if runs[0].drawn and not _has_unseen_source(runs[0]):
        return passes(remark("randomness.varied"))
    runs = evidence.changed.at_least(_RUNS_TO_COMPARE)
    if not may_be_random(runs) and not evidence.baseline.random:
        return passes(remark("randomness.none"))
    if distinct_runs(runs) > 1:
        return passes(remark("randomness.varied"))
    sources = unseen_sources([*runs, *evidence.baseline.runs])
    return lacks_evidence(
        Reason.RUNS_ALIKE, remark("randomness.alike", runs=len(runs), sources=sources)
    )


GUARD = Guard("randomness", 1, check)
