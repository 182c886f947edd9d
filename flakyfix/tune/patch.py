"""The changes of a call so far, and the run of whole files that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from flakyfix.core.findings import Finding, GuardResult, Support
from flakyfix.core.knobs import Values
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Proof, Tuning, joined
from flakyfix.core.remarks import Refusal, remark
from flakyfix.lab.lab import Lab
from flakyfix.lab.ports import Suite
from flakyfix.proof.guards import files
from flakyfix.proof.prove import with_results

_START_SECONDS = 2.0  # of a fresh pytest
_SECONDS_OF_UNTIMED_TEST = 0.1


def awaits_files(tuning: Tuning) -> bool:
    proof = tuning.proof
    return bool(proof and not proof.cause and proof.unfinished == (files.GUARD.name,))


def reopened(tuning: Tuning) -> Tuning:
    """Files that pass with one change still have to pass with the whole patch."""
    proof = tuning.confirmed
    if proof is None:
        return tuning
    results = tuple(each for each in proof.results if each.name != files.GUARD.name)
    proof = replace(proof, results=results, unfinished=(files.GUARD.name,))
    return replace(tuning, proof=proof)


class WholePatch:
    def __init__(self, lab: Lab, suite: Suite, seconds: Mapping[str, float]) -> None:
        self._lab = lab
        self._suite = suite
        self._seconds = seconds

    def paths(self, tuning: Tuning) -> set[str]:
        return set(self._suite.affected_files(list(_proof(tuning).values)))

    def seconds_with(self, tunings: Sequence[Tuning]) -> float:
        """About how long one run of their files takes."""
        paths = {path for tuning in tunings for path in self.paths(tuning)}
        cases = self._suite.cases_in(sorted(paths))
        whole = sum(self._seconds.get(c.id, _SECONDS_OF_UNTIMED_TEST) for c in cases)
        saved = sum(sum(tuning.savings.values()) for tuning in tunings)
        return _START_SECONDS * bool(paths) + max(0.0, whole - saved)

    def settle(
        self, waiting: Sequence[Tuning], confirmed: Sequence[Tuning]
    ) -> Iterator[Tuning]:
        """`waiting` as confirmed or refused. If they fail together, each goes alone."""
        together = self._run(waiting, confirmed) if waiting[1:] else None
        kept = list(confirmed)
        for tuning in waiting:
            if not _proof(tuning).base.items() <= _values(kept).items():
                why = Refusal(Reason.SHARED_KNOB, remark("merge.needs-other"))
                yield replace(tuning, proof=None, refusal=why)
                continue
            finding = together
            if finding is None or finding.support is Support.FAILED:
                finding = self._run([tuning], kept)
            settled = _with_finding(tuning, finding)
            kept += [settled] if settled.confirmed else []
            yield settled

    def _run(self, waiting: Sequence[Tuning], confirmed: Sequence[Tuning]) -> Finding:
        paths = {path for tuning in waiting for path in self.paths(tuning)}
        present = [*waiting, *(t for t in confirmed if paths & self.paths(t))]
        cases = [test.case for tuning in present for test in _proof(tuning).tests]
        return files.of_patch(
            self._lab, self._suite, sorted(paths), _values(present), cases
        )


def _proof(tuning: Tuning) -> Proof:
    assert tuning.proof
    return tuning.proof


def _values(tunings: Sequence[Tuning]) -> Values:
    return joined(tuning.proof for tuning in tunings)


def _with_finding(tuning: Tuning, finding: Finding) -> Tuning:
    guard, proof = files.GUARD, _proof(tuning)
    result = GuardResult(guard.name, guard.part, tuning.case.id, finding)
    if finding.support is not Support.FAILED:
        proof = with_results(proof, guard, [result])
        return replace(tuning, proof=proof, seconds_to_finish=None)
    assert finding.reason
    detail = remark("tune.with", setting=proof.values, detail=finding.remark)
    rejections = (*tuning.rejections, (proof.values, result))
    refusal = Refusal(finding.reason, detail)
    return replace(tuning, proof=None, refusal=refusal, rejections=rejections)
