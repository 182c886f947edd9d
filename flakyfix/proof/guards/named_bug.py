"""A test that was written for a bug still catches it when the fix is undone."""

import re

from flakyfix.core.findings import Finding, fails, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.trials import Outcome
from flakyfix.proof import injection
from flakyfix.proof.evidence import Evidence, Guard

# The fix may also have added what the test calls. The test then fails without it
# however little work it does, which shows nothing about the bug.
_MISSING_INTERFACE = re.compile(
    r"^(ImportError|ModuleNotFoundError|NameError|SyntaxError|AttributeError)\b"
    r"|^TypeError: .*(unexpected keyword|positional argument|required .*argument)",
    re.MULTILINE,
)


def check(evidence: Evidence) -> Finding | None:
    bug = evidence.named_bug()
    if bug is None:
        return None
    if bug.problem is not None:
        why = remark(f"bug-problem.{bug.problem.name.lower().replace('_', '-')}")
        detail = remark("named-bug.not-undone", cue=bug.cue, why=why)
        return lacks_evidence(Reason.BUG_UNSEEN, detail)
    after = injection.run_changed(evidence, bug.undo, injection.THOROUGH_SEEDS)
    facts = {"cue": bug.cue, "caught": injection.failures(after), "runs": len(after)}
    if any(map(_is_beside_the_point, after)):
        detail = remark("named-bug.not-runnable", cue=bug.cue)
        return lacks_evidence(Reason.BUG_UNSEEN, detail)
    if injection.mostly_fail(after):
        return passes(remark("named-bug.caught", **facts))
    if injection.original_always_catches(evidence, bug.undo):
        return fails(Reason.FAULT_MISSED, remark("named-bug.missed", **facts))
    return lacks_evidence(Reason.BUG_UNSEEN, remark("named-bug.absent", cue=bug.cue))


def _is_beside_the_point(run: Outcome) -> bool:
    if run.status == "errored" and not run.seconds:
        return True  # it could not be collected
    return run.status == "skipped" or bool(_MISSING_INTERFACE.search(run.error))


GUARD = Guard("named-bug", 3, check)
