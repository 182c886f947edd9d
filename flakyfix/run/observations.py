"""Keeps what a timed run or a first run showed, for this call and later ones."""

from collections.abc import Mapping
from dataclasses import asdict

from pydantic import TypeAdapter

from flakyfix.core.profiles import Observation, Profile
from flakyfix.core.trials import Case
from flakyfix.run.runner import Runner

_NOTE = "observation"
_TIMED_NOTE = "profile of a timed run"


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


def remember_profiles(runner: Runner, by_function: Mapping[str, Profile]) -> None:
    for function, profile in by_function.items():
        key = runner.identity.key(_TIMED_NOTE, function)
        runner.store.remember(key, asdict(profile))


def recall_profile(runner: Runner, case: Case) -> Profile:
    """Of the case's whole function. It is empty unless a timed run found that slow."""
    stored = runner.store.recall(runner.identity.key(_TIMED_NOTE, case.function))
    return TypeAdapter(Profile).validate_python(stored or {})
