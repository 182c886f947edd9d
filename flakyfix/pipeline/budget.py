"""Says early whether the budget can pay for the evidence, and what would."""

from flakyfix.core.errors import Refusal
from flakyfix.evidence.binomial import runs_needed
from flakyfix.pipeline.lab import Lab
from flakyfix.report.progress import clock

_HOPELESS = 4  # budgets; under that, a few repeats of the command finish the job
# Runs of the original and of the candidate that the baseline and the guards take, for each reached test.
_OF_ORIGINAL, _OF_CANDIDATE = 30, 70
_OVERHEAD = 0.02


def evidence_seconds(
    lab: Lab, tests: int, before: float, after: float, random: bool = True
) -> float:
    """Wall time, taking each reached test to be as slow as the tuned one."""
    candidate = (
        runs_needed(lab.settings.max_flake) + _OF_CANDIDATE if random else _OF_ORIGINAL
    )
    return (
        tests
        * (_OF_ORIGINAL * before + candidate * (after + _OVERHEAD))
        / lab.runner.width
    )


def advice(lab: Lab, needed: float, tests: int) -> str:
    reached = f" for the {tests} tests that the change reaches" if tests > 1 else ""
    runs, budget = (
        runs_needed(lab.settings.max_flake),
        clock(1.5 * needed + lab.budget - lab.seconds_left),
    )
    cut_short = lab.budget < lab.settings.budget
    return (
        f"The guards and {runs} confirming runs{reached} take about {clock(needed)} with {lab.runner.width} jobs. "
        f"Try --budget {budget}{', and leave that much of --total-budget for it' if cut_short else ''}."
    )


def is_hopeless(lab: Lab, needed: float) -> bool:
    return needed > _HOPELESS * lab.budget


def warn_or_refuse(lab: Lab, needed: float, tests: int) -> str:
    """Returns the warning, if there is one."""
    if needed <= lab.seconds_left:
        return ""
    warning = advice(lab, needed, tests)
    if is_hopeless(lab, needed):
        raise Refusal("budget", warning)
    lab.progress.say(
        f"The budget is unlikely to pay for confirmation. {warning} Going on: finished runs are kept."
    )
    return warning
