"""Runs the search, or recalls its result: a resumed tuning has to confirm the same finalists, whatever `--jobs` is."""

from collections.abc import Sequence
from dataclasses import asdict

from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.core.ranges import describe
from flakyfix.core.results import Candidate
from flakyfix.evidence.baseline import Baseline
from flakyfix.pipeline import describing
from flakyfix.pipeline.lab import Lab

Finalists = list[tuple[dict[Knob, Number], float]]  # each with its predicted time


def search(
    lab: Lab, baseline: Baseline, knobs: Sequence[Knob], curing: bool
) -> tuple[Finalists, list[Candidate]]:
    settings, store = lab.settings, lab.runner.store
    aims = curing, settings.seed, settings.max_flake, settings.headroom
    key = lab.runner.identity.key("search", baseline.subject.id, knobs, aims)
    if (found := store.recall(key)) is None:
        from threadpoolctl import threadpool_limits

        from flakyfix.search.search import (
            Search,  # scikit-optimize takes over a second to import
        )

        def on_best(values: Values, seconds: float) -> None:
            lab.progress.best(f"{describe(values)} (about {seconds:.2g} s)")

        with threadpool_limits(1):  # the cores are the workers'
            result = Search(
                baseline.subject, knobs, baseline.runs, settings, curing, on_best
            ).run()
        found = {
            "finalists": [
                ([f.values.get(knob) for knob in knobs], f.seconds)
                for f in result.finalists
            ],
            "tried": [
                asdict(describing.candidate(values, runs, baseline))
                for values, runs in result.tried
                if runs
            ],
        }
        store.remember(key, found)
    finalists = [
        (
            {
                knob: value
                for knob, value in zip(knobs, values, strict=True)
                if value is not None
            },
            seconds,
        )
        for values, seconds in found["finalists"]
    ]
    return finalists, [Candidate(**fields) for fields in found["tried"]]
