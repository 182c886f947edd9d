"""Tries finalists in turn, stepping back to a safer one whenever a guard or the confirmation fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Knob, Number
from flakyfix.core.ranges import describe, is_count
from flakyfix.evidence.judge import Defendant, Judge

MAX_CONFIRMATIONS = 4
_NO_STEP_HELPS = ("easier-with-less", "looser-tolerance", "not-worth-it", "timed-out")


@dataclass
class Finals:
    judge: Judge
    summon: Callable[
        [dict[Knob, Number]], list[Defendant]
    ]  # the tests that a candidate reaches, the tuned one first
    must_save: bool
    narrowed: Callable[[dict[Knob, Number]], dict[Knob, Number] | None] = (
        lambda values: None
    )
    narrowing: bool = False
    tests: list[Defendant] = field(default_factory=list)  # of the candidate tried last
    steps_back: list[str] = field(default_factory=list)
    _confirmations: int = 0

    def run(self, finalists: Sequence[dict[Knob, Number]]) -> dict[Knob, Number]:
        """The first that meets the promise. Raises the Refusal that says most if none does."""
        refusals: list[Refusal] = []
        waiting = list(finalists)
        while waiting and self._confirmations < MAX_CONFIRMATIONS:
            values = (self.narrowed(waiting[0]) if self.narrowing else None) or waiting[
                0
            ]
            try:
                return self._try(values)
            except Refusal as refusal:
                failing = self.judge.guards[-1].test if self.judge.guards else None
                by_sibling = refusal.reason == "sibling" or (
                    failing is not None and failing != self.tests[0].id
                )
                blamed = f"{failing}: " if by_sibling and failing else ""
                self.steps_back.append(
                    f"Turned down {describe(values)}. {blamed}{refusal.detail.splitlines()[0].rstrip(':.')}."
                )
                detail = (
                    blamed + refusal.detail + self._failures_without_change(failing)
                )
                refusals.append(Refusal("sibling", detail) if by_sibling else refusal)
                if by_sibling and not self.narrowing and self.narrowed(values):
                    self.narrowing = True
                elif by_sibling and (simpler := _with_one_cut(waiting)) != waiting:
                    waiting = simpler
                elif refusal.reason in (*_NO_STEP_HELPS, "sibling"):
                    break
                else:
                    waiting.pop(0)
        # That a step back saves too little is less of a reason than what forced the step.
        raise next(
            (
                refusal
                for refusal in reversed(refusals)
                if refusal.reason != "not-worth-it"
            ),
            refusals[-1],
        )

    def _failures_without_change(self, test_id: str | None) -> str:
        """Tells a test that the change broke from one that needs fixing first."""
        for original in (test.baseline for test in self.tests if test.id == test_id):
            if original.failures:
                return f"\nWithout the change it fails too, on {original.failures} of {len(original.runs)} seeds."
        return ""

    def _try(self, values: dict[Knob, Number]) -> dict[Knob, Number]:
        self.judge = replace(self.judge, guards=[])
        self.tests = self.summon(values)
        try:
            self.judge.hear(self.tests, self.must_save)
        finally:
            self._confirmations += self.tests[0].confirmation is not None
        return values


def _with_one_cut(finalists: Sequence[dict[Knob, Number]]) -> list[dict[Knob, Number]]:
    """Steps back raise the main count first, so a test that needs another count would cost the whole saving."""
    cuts = [
        knob
        for knob, value in finalists[0].items()
        if is_count(knob) and not knob.below and value < knob.value
    ]
    return [
        {
            knob: value
            for knob, value in values.items()
            if knob not in cuts[1:] or cuts[0] not in values
        }
        for values in finalists
    ]
