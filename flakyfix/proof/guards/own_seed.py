"""The changed test passes alone, as committed, in a fresh process."""

from collections.abc import Iterator

from flakyfix.core.findings import Finding, fails, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.subject import Group, Request
from flakyfix.proof.evidence import Evidence, Guard


def likely_runs(evidence: Evidence) -> Iterator[Group]:
    # A fresh process is dear, and the run of the whole files covers the others.
    if not evidence.is_sibling:
        yield [Request(evidence.values, "confirm", 0, "committed")]


def check(evidence: Evidence) -> Finding | None:
    for (outcome,) in evidence.subject.groups(likely_runs(evidence)):
        if not outcome.passed:
            detail = remark("plain.text", text=outcome.error)
            return fails(Reason.OWN_SEED_FAILS, detail)
        return passes(remark("own-seed.passed"))
    return None


GUARD = Guard("own-seed", 1, check, likely_runs)
