"""A test that was written for a bug still catches it when the fix is undone."""

import re
from dataclasses import replace

from flakyfix.core.findings import Finding, lacks_evidence, passes
from flakyfix.core.named_bugs import NamedBug
from flakyfix.core.ranges import is_count
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Fault, FaultKind
from flakyfix.core.trials import Case, Outcome, failed
from flakyfix.proof.change import Change, Findings, Guard
from flakyfix.proof.faults import trying

# The fix may also have added what the test calls. The test then fails without it
# however little work it does, which shows nothing about the bug.
_MISSING_INTERFACE = re.compile(
    r"^(ImportError|ModuleNotFoundError|NameError|SyntaxError|AttributeError)\b"
    r"|^TypeError: .*(unexpected keyword|positional argument|required .*argument)",
    re.MULTILINE,
)


def check(change: Change) -> Findings:
    if change.values and all(
        is_count(k) and v > k.value for k, v in change.values.items()
    ):
        return  # it only adds to the test
    for case in change.cases:
        bug = change.suite.named_bug(case)
        finding = bug and _of_case(change, case, bug)
        if finding and finding.reason is Reason.BUG_UNSEEN:
            if {knob.low is None for knob in change.values} == {False}:
                continue  # `# flakyfix: tune` has answered the question
            question = remark("named-bug.ask", detail=finding.remark)
            finding = replace(finding, remark=question)
        if finding:
            yield case, finding


def _of_case(change: Change, case: Case, bug: NamedBug) -> Finding:
    if bug.problem is not None:
        why = remark(f"bug-problem.{bug.problem.name.lower().replace('_', '-')}")
        detail = remark("named-bug.not-undone", cue=bug.cue, why=why)
        return lacks_evidence(Reason.BUG_UNSEEN, detail)
    description = remark("fault.named-bug", cue=bug.cue)
    faults = (Fault(FaultKind.NAMED_BUG, description, edits=bug.undo),)
    after = trying.on_other_seeds(change, case, faults)
    facts = {"cue": bug.cue, "caught": sum(map(failed, after)), "runs": len(after)}
    if any(map(_is_beside_the_point, after)):
        detail = remark("named-bug.not-runnable", cue=bug.cue)
        return lacks_evidence(Reason.BUG_UNSEEN, detail)
    if trying.mostly_fail(after):
        return passes(remark("named-bug.caught", **facts))
    loss = trying.loss(change, case, faults, Reason.FAULT_MISSED)
    absent = remark("named-bug.absent", cue=bug.cue)
    return loss or lacks_evidence(Reason.BUG_UNSEEN, absent)


def _is_beside_the_point(run: Outcome) -> bool:
    if run.status == "errored" and not run.seconds:
        return True  # it could not be collected
    return run.status == "skipped" or bool(_MISSING_INTERFACE.search(run.error))


GUARD = Guard("named-bug", 3, check)
