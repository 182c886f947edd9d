"""Simulated tests with known failure rates, run through the real screen, search, guards and confirmation."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from statistics import NormalDist

from flakyfix.config.settings import Settings
from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Knob
from flakyfix.core.ranges import edges, round_values
from flakyfix.core.sites.literal import LiteralSite
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import MANY_WORKERS, Check, Outcome, seed_of
from flakyfix.evidence import baseline as baselines
from flakyfix.evidence.finals import Finals
from flakyfix.evidence.judge import Defendant, Judge
from flakyfix.search import screen
from flakyfix.search.search import Search

NORMAL = NormalDist()


def knob(name, kind, value):
    return Knob(
        (
            LiteralSite(
                "test_simulated.py", 1, 1, sum(map(ord, name)), str(value), value
            ),
        ),
        name,
        kind,
        value,
    )


STEPS, RATE, BATCH = (
    knob("steps", "work", 20000),
    knob("rate", "rate", 0.001),
    knob("batch", "batch", 32),
)


@dataclass(frozen=True)
class Model:
    """A test that asserts `error < 1`. `error(setting, u)` grows with u, which is uniform on (0, 1) over seeds."""

    family: str
    knobs: tuple[Knob, ...]
    error: Callable[[dict[str, float], float], float]
    has_margin: bool = True

    def setting(self, values):
        return {knob.name: (values or {}).get(knob, knob.value) for knob in self.knobs}

    def seconds(self, values):
        setting = self.setting(values)
        return 0.02 + 2 * setting["steps"] / STEPS.value * (
            0.7 + 0.3 * setting.get("batch", 32) / 32
        )

    def failure_rate(self, values):
        setting, low, high = self.setting(values), 0.0, 1.0
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if self.error(setting, middle) < 1 else (low, middle)
            )
        return 1 - high

    def best_safe_seconds(self, rate, curing=False):
        """The time of the cheapest round setting that has headroom and fails at most `rate` of its runs."""
        settings = [{}]
        for one in self.knobs:
            grid = round_values(one, curing)
            settings = [
                {**rest, **({one: v} if v != one.value else {})}
                for rest in settings
                for v in grid
            ]

        def holds(values, share):
            return self.error(self.setting(values), 1 - share) < 1

        for values in sorted(settings, key=self.seconds):
            if holds(values, rate) and all(
                holds(edge, 0.1) for edge in edges(values, self.knobs, 1.5)
            ):
                return self.seconds(values)
        return math.inf


def _half_normal(u):
    return NORMAL.inv_cdf(0.5 + u / 2)


def make(family: str, slack: float) -> Model:
    """A model whose steps could be cut by about `slack` before it fails one run in a thousand."""

    def sampling(quantile):
        return lambda s, u: (
            quantile(u) / quantile(0.999) * math.sqrt(STEPS.value / slack / s["steps"])
        )

    def collapse(s, u):
        chance = min(0.9, 0.001 * (STEPS.value / slack / s["steps"]) ** 3)
        return 5.0 if u > 1 - chance else 0.3 + 0.05 * u

    def descent(s, u):
        # Too low a rate does not get there, too high a one jitters, and then diverges.
        bias = 20 * math.exp(
            -3.5 * slack**0.3 * s["steps"] * s["rate"] / (STEPS.value * RATE.value)
        )
        jitter = math.sqrt(s["rate"] / RATE.value / slack / 8 * 32 / s.get("batch", 32))
        return (
            9.0
            if s["rate"] > 20 * slack * RATE.value
            else bias + jitter * _half_normal(u) / 3.3
        )

    def floored(s, u):
        # Once it has converged, noise that no work removes keeps the error near the bound.
        bias = 40 * math.exp(
            -6 * slack**0.4 * s["steps"] * s["rate"] / (STEPS.value * RATE.value)
        )
        return 9.0 if s["rate"] > 3 * slack * RATE.value else bias + 0.2 + 0.6 * u

    return {
        "normal": Model(family, (STEPS,), sampling(_half_normal)),
        "skewed": Model(
            family, (STEPS,), sampling(lambda u: math.exp(0.6 * NORMAL.inv_cdf(u)))
        ),
        "heavy-tailed": Model(
            family, (STEPS,), sampling(lambda u: (1 - u) ** (-1 / 4) - 1)
        ),
        "rare collapse": Model(family, (STEPS,), collapse),
        "pass/fail only": Model(
            family, (STEPS,), sampling(_half_normal), has_margin=False
        ),
        "not monotone": Model(family, (STEPS, RATE), descent),
        "noise floor": Model(family, (STEPS, RATE), floored),
        "three knobs": Model(family, (STEPS, RATE, BATCH), descent),
    }[family]


FAMILIES = (
    *("normal", "skewed", "heavy-tailed", "rare collapse", "pass/fail only"),
    *("not monotone", "noise floor", "three knobs"),
)


@dataclass
class Cluster:
    """Runs requests on simulated workers, with a clock of its own and a store."""

    model: Model
    seed: int
    width: int = 2
    now: float = 0.0
    busy: float = 0.0
    runs: Counter = field(default_factory=Counter)
    stored: dict = field(default_factory=dict)

    def __post_init__(self):
        self._free = [0.0] * self.width
        self._waiting = []

    def subject(self):
        return Subject("test_simulated.py::test", self._submit, self.width)

    def _submit(self, requests):
        self._waiting.append(job := _Job(self, requests, self.now))
        return job

    def _start_until(self, last, time=-math.inf):
        while self._waiting and (last in self._waiting or self._free[0] <= time):
            job = self._waiting.pop(0)
            start = max(heapq.heappop(self._free), job.submitted)
            job.outcomes, seconds = zip(*map(self._run, job.requests), strict=True)
            job.end = start + sum(seconds)
            self.busy += sum(seconds)
            heapq.heappush(self._free, job.end)

    def _run(self, request):
        seed = seed_of(
            self.seed,
            "baseline" if request.shared_seed else request.stage,
            request.index,
        )
        setting = self.model.setting(request.values)
        key = (*setting.values(), seed, request.mode)
        if key in self.stored:
            return self.stored[key], 0.0
        generator = random.Random(repr((seed, setting)))
        error = self.model.error(setting, generator.uniform(1e-12, 1 - 1e-12))
        seconds = self.model.seconds(request.values) * generator.lognormvariate(0, 0.1)
        checks = (
            (Check("error", error, 1.0, text="error < 1"),)
            if self.model.has_margin
            else ()
        )
        status = "passed" if error < 1 else "failed"
        self.stored[key] = Outcome(
            status, seconds, "error < 1", checks, fingerprint=hash(error), drawn=True
        )
        self.runs[request.stage] += 1
        return self.stored[key], seconds


@dataclass(eq=False)
class _Job:
    cluster: Cluster
    requests: list
    submitted: float
    outcomes: tuple = ()
    end: float = 0.0

    def result(self):
        self.cluster._start_until(self)
        self.cluster.now = max(self.cluster.now, self.end)
        self.cluster._start_until(None, self.cluster.now)
        return list(self.outcomes)

    def cancel(self):
        if self in self.cluster._waiting:
            self.cluster._waiting.remove(self)


def tune(cluster: Cluster, curing: bool = False) -> dict | None:
    """The values of the patch, or None for no change."""
    settings, subject, knobs = (
        Settings(seed=cluster.seed),
        cluster.subject(),
        cluster.model.knobs,
    )
    # As the pipeline starts: one run alone, then two that check the warm start, with company if there is room.
    (first,) = subject.run([Request(None, "baseline", 0)])
    pair = [
        Request(None, "baseline", 0, mode) for mode in ("timed", "committed")
    ]  # the modes keep them apart
    company = [
        *baselines.opening(first, cluster.width),
        *screen.requests(knobs, [first]),
    ]
    subject.run(pair + (company if cluster.width >= MANY_WORKERS else []))
    baseline = baselines.look_closer(
        baselines.take(lambda seeding: subject), settings.max_flake, 300
    )
    if not curing and baseline.is_flaky(settings.max_flake):
        return None
    chosen = screen.choose(
        screen.screen(subject, knobs, baseline.runs, curing),
        curing,
        cluster.model.has_margin,
    )
    finalists = (
        Search(subject, chosen, baseline.runs, settings, curing).run().finalists
        if chosen
        else []
    )
    attempts = iter(range(100))

    def summon(values):
        return [Defendant(baseline, values, knobs, cache(attempts.__next__))]

    try:
        finals = Finals(
            Judge(settings, read=lambda path: b""), summon, must_save=not curing
        )
        return (
            finals.run([finalist.values for finalist in finalists])
            if finalists
            else None
        )
    except Refusal:
        return None
