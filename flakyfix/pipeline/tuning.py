"""Tunes one test: baseline, screen, search, guards, confirmation."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from flakyfix.core.errors import BudgetSpent, Refusal
from flakyfix.core.knobs import Knob, Number
from flakyfix.core.ranges import describe
from flakyfix.core.results import Guard, TestResult
from flakyfix.core.trials import Case
from flakyfix.evidence import baseline as baselines
from flakyfix.evidence.baseline import Baseline
from flakyfix.evidence.binomial import runs_needed
from flakyfix.evidence.finals import Finals
from flakyfix.evidence.judge import Defendant
from flakyfix.evidence.licence import require_licence
from flakyfix.pipeline import budget, describing
from flakyfix.pipeline.catalogue import Catalogue
from flakyfix.pipeline.lab import Lab
from flakyfix.pipeline.measuring import require_runnable
from flakyfix.pipeline.searching import Finalists, search
from flakyfix.scan import Scan
from flakyfix.search import screen

# After these, an original that fails now and then may be the real cause.
_WORTH_A_SECOND_LOOK = (
    "already-fast",
    "no-effect",
    "not-worth-it",
    "no-safe-saving",
    "not-reliable",
    "no-headroom",
)
_SECOND_LOOK_RUNS = 100


@dataclass
class Tuning:
    lab: Lab
    catalogue: Catalogue
    scan: Scan
    case: Case
    accepted: dict[
        Knob, Number
    ]  # for earlier tests of this call; they stay as they are
    ranked_at: float | None = None  # its seconds, if the suite was timed
    confirmed: list[Defendant] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _budget_advice: str = "Its first runs alone took all of it."

    def run(self) -> TestResult:
        started = time.monotonic()
        self._result = TestResult(self.case.id, "unchanged")
        try:
            self._tune()
        except Refusal as refusal:
            self._result = describing.refused(self._result, refusal)
        except BudgetSpent:
            self._result = describing.refused(
                self._result, Refusal("budget", self._budget_advice)
            )
        notes = [*self._result.notes, *dict.fromkeys(self._notes)]
        return replace(
            self._result,
            notes=notes,
            tuning_seconds=round(time.monotonic() - started, 1),
        )

    def _tune(self) -> None:
        lab, goal, max_flake = (
            self.lab,
            self.lab.settings.goal,
            self.lab.settings.max_flake,
        )
        knobs = self._knobs()
        lab.progress.stage("baseline")
        if self.ranked_at is not None:
            self._refuse_if_hopeless(knobs, self.ranked_at, random=False)
        first = lab.first_run(self.case, to_screen=knobs)
        if first.passed:
            self._refuse_if_hopeless(knobs, first.seconds, first.drawn)
        baseline = self._noted(lab.baseline(self.case))
        require_runnable(baseline)
        if goal == "stable":
            baseline = self._noted(
                baseline.extended(runs_needed(max_flake), enough_failures=4)
            )
            if not baseline.failures:
                raise Refusal("already-reliable")
            return self._cure(baseline, knobs)
        baseline = self._noted(
            baselines.look_closer(baseline, max_flake, self._affordable_runs(baseline))
        )
        if not baseline.is_flaky(max_flake):
            try:
                return self._change(baseline, knobs, curing=False)
            except Refusal as refusal:
                if goal == "fast" or refusal.reason not in _WORTH_A_SECOND_LOOK:
                    raise
                lab.progress.best("")
                lab.progress.stage("baseline", "looking for rare failures")
                runs = min(_SECOND_LOOK_RUNS, self._affordable_runs(baseline))
                baseline = baselines.look_closer(
                    baseline.extended(runs, 4),
                    max_flake,
                    self._affordable_runs(baseline),
                )
                if not self._noted(baseline).is_flaky(max_flake):
                    raise
                self._notes.clear()
        seen = f"It fails on {baseline.failures} of {len(baseline.runs)} seeds."
        if baselines.is_seeded(baseline, partial(lab.subject, self.case)):
            raise Refusal("seed-dependent", seen)
        if goal == "fast":
            raise Refusal("flaky", seen)
        return self._cure(baseline, knobs)

    def _knobs(self) -> list[Knob]:
        reaching = [
            k
            for k in self.scan.knobs
            if k.value > 0 and self.catalogue.reaches(k, self.case)
        ]
        pinned = [
            f"{k.name}={k.text} at {k.where} is repeated at {k.echoes[0]}."
            for k in reaching
            if k.echoes
        ]
        free = [knob for knob in reaching if not knob.echoes]
        if not free:
            raise (
                Refusal("repeated-number", "\n".join(pinned))
                if pinned
                else Refusal("no-knobs")
            )
        self._notes += [f"Left alone: {sentence}" for sentence in pinned]
        # An unread test file may use a helper's or a conftest's number without our knowing.
        for error in self.scan.errors:
            if unsure := [
                knob
                for knob in free
                if knob.path != self.case.path and error.slug != "bad-directive"
            ]:
                doubt = f"{error.path} cannot be read ({error.slug}), and may use {unsure[0].name} at {unsure[0].where}."
                free = [knob for knob in free if knob not in unsure]
                if not free:
                    raise Refusal("sibling", doubt)
                self._notes.append(f"Left alone: {doubt}")
        return free

    def _refuse_if_hopeless(
        self, knobs: Sequence[Knob], seconds: float, random: bool
    ) -> None:
        """One run's time can tell that even the greatest cut would cost too much to confirm."""
        with suppress(Refusal):
            tests = min(
                len(
                    self.catalogue.reached(self._narrowed({knob: knob.value}) or [knob])
                )
                for knob in knobs
            )
            needed = budget.evidence_seconds(
                self.lab, tests, seconds, seconds / 50, random
            )
            self._budget_advice = budget.advice(self.lab, needed, tests)
            self._result = replace(self._result, seconds=seconds)
            if budget.is_hopeless(self.lab, needed):
                raise BudgetSpent

    def _noted(self, baseline: Baseline) -> Baseline:
        described = describing.of_baseline(self.lab, self.case, baseline)
        self._result = replace(
            described, candidates=self._result.candidates, guards=self._result.guards
        )
        return baseline

    def _affordable_runs(self, baseline: Baseline) -> int:
        return int(
            self.lab.seconds_left
            / 4
            * self.lab.runner.width
            / (baseline.seconds + 0.02)
        )

    def _cure(self, baseline: Baseline, knobs: Sequence[Knob]) -> None:
        try:
            self._change(baseline, knobs, curing=True)
        except Refusal as refusal:
            if refusal.reason not in (
                "no-effect",
                "no-safe-saving",
                "not-reliable",
                "no-headroom",
            ):
                raise
            raise Refusal(
                "no-cure",
                f"It fails on {baseline.failures} of {len(baseline.runs)} seeds.",
            ) from None

    def _change(self, baseline: Baseline, knobs: Sequence[Knob], curing: bool) -> None:
        lab = self.lab
        if not curing and baseline.seconds <= lab.settings.min_saving:
            raise Refusal("already-fast", f"It takes {baseline.seconds:.2g} s.")
        lab.progress.stage("screen", f"{len(knobs)} knobs" if len(knobs) > 1 else "")
        effects = screen.screen(baseline.subject, knobs, baseline.runs, curing)
        unfit = self._unfit(baseline, effects, knobs, curing)
        effects = [effect for effect in effects if effect.knob not in unfit]
        chosen = screen.choose(
            effects, curing, any(run.checks for run in baseline.runs)
        )
        if not chosen:
            raise Refusal(
                "no-effect",
                f"Tried: {', '.join(f'{k.name} at {k.where}' for k in knobs[:8])}.",
            )

        lab.progress.stage("search", ", ".join(knob.name for knob in chosen))
        finalists, tried = search(lab, baseline, chosen, curing)
        self._result = replace(self._result, candidates=tried)
        if not finalists:
            raise Refusal(
                "no-safe-saving", f"The search tried {len(tried) - 1} settings."
            )
        self._finish(baseline, finalists, knobs, curing)

    def _unfit(
        self,
        baseline: Baseline,
        effects: Sequence[screen.Effect],
        knobs: Sequence[Knob],
        curing: bool,
    ) -> set[Knob]:
        """The counts that may not be cut, or not within the budget. Raises Refusal if that is all of them."""
        usable = [
            effect for effect in effects if screen.is_useful_count(effect, curing)
        ]
        refusals: dict[Knob, Refusal] = {}
        costs: dict[Knob, tuple[float, int]] = {}
        for effect in sorted(usable, key=lambda effect: -effect.saving):
            knob = effect.knob
            try:
                if len(costs) >= screen.MAX_COUNTS:
                    refusals[knob] = Refusal("no-effect")
                    continue
                if not curing:
                    require_licence(baseline.subject, knob, knobs, baseline.runs)
                tests = len(
                    self.catalogue.reached(self._narrowed({knob: knob.value}) or [knob])
                )
                at_best = baseline.seconds * (
                    1 if curing else max(0.02, 1 - effect.saving / screen.CUT_SHARE)
                )
                costs[knob] = (
                    budget.evidence_seconds(
                        self.lab, tests, baseline.seconds, at_best, baseline.random
                    ),
                    tests,
                )
            except Refusal as refusal:
                refusals[knob] = refusal
        if usable and not costs:
            first = next(iter(refusals.values()))
            if first.reason != "sibling":
                self._result = replace(
                    self._result,
                    guards=[Guard("licence", 3, self.case.id, False, first.detail)],
                )
            raise first
        self._notes += [
            f"Left {k.name} at {k.where} alone: {r.detail}"
            for k, r in refusals.items()
            if r.detail
        ]
        dear = {
            knob
            for knob, (seconds, _) in costs.items()
            if seconds > self.lab.seconds_left
        }
        if costs and dear == costs.keys():
            self._budget_advice, dear = (
                budget.warn_or_refuse(self.lab, *min(costs.values())),
                set(),
            )
        self._notes += [
            f"Left {k.name} at {k.where} alone: {budget.advice(self.lab, *costs[k])}"
            for k in dear
        ]
        return {*refusals, *dear}

    def _finish(
        self,
        baseline: Baseline,
        finalists: Finalists,
        knobs: Sequence[Knob],
        curing: bool,
    ) -> None:
        lab, (best, seconds) = self.lab, finalists[0]
        finals = Finals(
            lab.judge(), partial(self._summon, knobs), not curing, self._narrowed
        )

        def cost(values: dict[Knob, Number]) -> tuple[float, int]:
            tests = len(self.catalogue.reached(values))
            return budget.evidence_seconds(
                lab, tests, baseline.seconds, seconds, baseline.random
            ), tests

        if narrowed := self._narrowed(best):
            finals.narrowing = True
            with suppress(
                Refusal
            ):  # a cure for one test should not slow the others down
                finals.narrowing = curing or cost(best)[0] > lab.settings.budget / 2
        needed = cost(narrowed if narrowed and finals.narrowing else best)
        found = f"The search found {describe(best)}, at about {seconds:.2g} s a run. "
        self._budget_advice = found + budget.advice(lab, *needed)
        if budget.is_hopeless(lab, needed[0]):
            raise BudgetSpent
        budget.warn_or_refuse(lab, *needed)
        try:
            values = finals.run([values for values, _ in finalists])
        finally:
            self._notes += finals.steps_back
            self._result = replace(self._result, guards=finals.judge.guards)
        self.confirmed = finals.tests
        tuned = finals.tests[0]
        chosen = replace(
            describing.candidate(values, tuned.runs, baseline), chosen=True
        )
        self._result = replace(
            describing.with_evidence(self._result, tuned),
            verdict="stabilised" if curing else "faster",
            candidates=[
                *(
                    tried
                    for tried in self._result.candidates
                    if tried.values != chosen.values
                ),
                chosen,
            ],
            confirmations=[
                test.confirmation for test in finals.tests if test.confirmation
            ],
        )

    def _narrowed(self, values: dict[Knob, Number]) -> dict[Knob, Number] | None:
        """The same values, passed at this test's own call wherever that reaches fewer tests."""

        def narrow(knob: Knob) -> Knob:
            test = self.catalogue.static_id(self.case, knob.tests)
            own = (
                self.scan.narrow(knob, test)
                if test and len(knob.tests) > 1 and not knob.is_added
                else None
            )
            return own if own and len(own.tests) < len(knob.tests) else knob

        narrowed = {narrow(knob): value for knob, value in values.items()}
        return narrowed if narrowed != values else None

    def _summon(
        self, knobs: Sequence[Knob], values: dict[Knob, Number]
    ) -> list[Defendant]:
        tests = []
        for case in dict.fromkeys([self.case, *self.catalogue.reached(values)]):
            if case != self.case:
                try:
                    require_runnable(self.lab.baseline(case))
                except Refusal as refusal:
                    raise Refusal(
                        "sibling",
                        f"{case.id} cannot be confirmed ({refusal.reason}): {refusal.detail}",
                    ) from None
            reaching = {
                k: v
                for k, v in {**self.accepted, **values}.items()
                if self.catalogue.reaches(k, case)
            }
            tests.append(
                self.lab.defendant(
                    case,
                    reaching,
                    [k for k in knobs if self.catalogue.reaches(k, case)],
                )
            )
        return tests
