"""What a cure may cost in strength.

More work can let a weakened learner pass. That is the price of the cure, unless a
cheaper one keeps the fault caught.
"""

from collections.abc import Iterator, Sequence

from flakyfix.core.knobs import Values
from flakyfix.core.ranges import cut_counts, headroom_settings, is_count, round_values
from flakyfix.core.subject import Request, after_failures
from flakyfix.core.trials import failed
from flakyfix.proof import injection
from flakyfix.proof.binomial import runs_needed
from flakyfix.proof.evidence import CHEAPER_CURE_SEEDS, Evidence
from flakyfix.proof.faults import Fault

_FAILURES_OF_FLAKY_TEST = 2  # one can be the rare one that the limit allows
_CHEAPER_SETTINGS = 8  # reach down to about a tenth of the work
_RUNS_TO_TRY_A_CURE = 60  # most settings that the confirmation would reject fail here
_RUNS_OF_EDGE = 20


def is_cure(evidence: Evidence) -> bool:
    """Whether the change cuts nothing, and the original is seen to fail."""
    if not evidence.values or cut_counts(evidence.values):
        return False
    original = evidence.original
    missing = _FAILURES_OF_FLAKY_TEST - sum(map(failed, original.runs))
    if not evidence.baseline.random:
        return all(map(failed, original.runs))
    if missing > 0 and not evidence.is_sibling:
        size = runs_needed(evidence.settings.max_flake)
        original.first(size, after_failures(missing))
    return sum(map(failed, original.runs)) >= _FAILURES_OF_FLAKY_TEST


def cheaper_cure(evidence: Evidence, lost: Sequence[Fault]) -> Values | None:
    """A setting with less work that looks reliable, and catches one of `lost`."""
    for values in _with_less_work(evidence.values):
        if any(_catches(evidence, values, fault) for fault in lost):
            # Those with still less work are no more reliable.
            return values if _looks_reliable(evidence, values) else None
    return None


def _with_less_work(values: Values) -> Iterator[Values]:
    raised = [knob for knob in values if is_count(knob) and values[knob] > knob.value]
    for knob in raised[:1]:
        grid = round_values(knob, curing=True)
        between = [value for value in grid if knob.value < value < values[knob]]
        for value in reversed(between[-_CHEAPER_SETTINGS:]):
            yield {**values, knob: value}


def _looks_reliable(evidence: Evidence, values: Values) -> bool:
    edges = headroom_settings(values, evidence.knobs, evidence.settings.headroom)
    sizes = [(edge, _RUNS_OF_EDGE) for edge in edges] + [(values, _RUNS_TO_TRY_A_CURE)]
    for setting, size in sizes:
        indices = range(size if evidence.random else 1)
        requests = (Request(setting, "guard", CHEAPER_CURE_SEEDS + i) for i in indices)
        if failed(evidence.subject.run(requests, failed)[-1]):
            return False
    return True


def _catches(evidence: Evidence, values: Values, fault: Fault) -> bool:
    seeds = injection.THOROUGH_SEEDS
    runs = injection.run_changed(evidence, [fault.edit], seeds, values)
    return injection.mostly_fail(runs)
