"""Keeps what a first run showed, for this call and later ones."""

from dataclasses import asdict

from pydantic import TypeAdapter

from flakyfix.core.profiles import Observation
from flakyfix.core.trials import Case
from flakyfix.run.runner import Runner

_NOTE = "observation"


def remember_observation(runner: Runner, case: Case, observation: Observation) -> None:
    for name in {case.id, case.function}:
        runner.store.remember(runner.identity.key(_NOTE, name), asdict(observation))


def recall_observation(runner: Runner, case: Case) -> Observation | None:
    """That of the case itself, or else of another case of its function."""
    for name in (case.id, case.function):
        stored = runner.store.recall(runner.identity.key(_NOTE, name))
        if stored is not None:
            return TypeAdapter(Observation).validate_python(stored)
    return None
