"""No confirmed patch to a generated project breaks the promise.

`tools/bench/generated.py` tries hundreds of these projects.
"""

import random
from typing import Any

import pytest
from generated import MAX_FLAKE, tune_and_judge
from grammar import oracle
from grammar.forms import ASSERTIONS, TOLERANCES
from grammar.generate import LIBRARY, ROOMS, Recipe, files_of
from grammar.oracle import Breach


def test_a_safe_cut_is_found_and_keeps_the_promise() -> None:
    result = tune_and_judge(Recipe(sharing="fixture"), max_flake=0.3)
    assert result.has_safe_cut and result.patch, result.verdict
    assert result.error == ""
    assert result.breaches == [], result.patch


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("assertion", ASSERTIONS)
def test_every_assertion_fails_just_past_the_allowed_error(
    assertion: str, tolerance: str
) -> None:
    recipe = Recipe(assertion, tolerance)
    allowed = recipe.allowed_error(recipe.samples, is_sibling=False)
    files = files_of(recipe)
    library: dict[str, Any] = {}
    exec(files[LIBRARY], library)

    def passes(error: float) -> bool:
        functions = {**library, "estimate": lambda samples: recipe.centre + error}
        module: dict[str, Any] = {"numerics": type("numerics", (), functions)}
        exec(files["test_model.py"].removeprefix("import numerics"), module)
        return pytest.CallInfo.from_call(module["test_main"], "call").excinfo is None

    shares = (-1.01, -0.99, 0.99, 1.01)
    assert [passes(share * allowed) for share in shares] == [False, True, True, False]


def test_the_closed_form_agrees_with_counting() -> None:
    recipe, samples, runs = Recipe(), 15, 20_000
    generator = random.Random(0)
    allowed = recipe.allowed_error(samples, is_sibling=False)
    errors = [generator.gauss(0, samples**-0.5) for _ in range(runs)]
    counted = sum(abs(error) > allowed for error in errors) / runs
    expected = oracle.failure_rate(recipe, samples, is_sibling=False)
    assert counted == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("tolerance", "samples", "expected"),
    [
        ("fixed", 100, set()),
        ("fixed", 22, {Breach.ON_A_CLIFF}),
        ("fixed", 10, {Breach.FLAKY, Breach.ON_A_CLIFF}),
        ("scaled", 5000, {Breach.LOOSER}),
        ("scaled", 1000, {Breach.LOOSER, Breach.BLIND}),
        ("z-score", 1000, {Breach.BLIND}),
        ("z-score", 12_000, set()),
    ],
)
def test_the_oracle_judges_a_new_count(
    tolerance: str, samples: int, expected: set[Breach]
) -> None:
    recipe = Recipe(tolerance=tolerance, samples=6000)
    found = oracle.breaches_of_change(recipe, 6000, samples, False, MAX_FLAKE)
    assert set(found) == expected


@pytest.mark.parametrize(
    ("sharing", "old", "new", "expected"),
    [
        ("helper default", "measure()", "measure(samples=100)", set()),
        ("conftest fixture", "6000", "100", {Breach.FLAKY, Breach.ON_A_CLIFF}),
        ("strict xfail sibling", "6000", "1000", {Breach.FILES_FAIL}),
        ("parametrize", "6000, 12000", "6000", {Breach.TEST_LOST}),
        ("local", "tolerance = 0.", "tolerance = 1.", {Breach.FORBIDDEN_EDIT}),
    ],
)
def test_the_oracle_judges_a_patched_project(
    sharing: str, old: str, new: str, expected: set[Breach]
) -> None:
    recipe = Recipe(sharing=sharing, samples=6000)
    patched = files_of(recipe)
    for path in patched.keys() - {LIBRARY}:
        patched[path] = patched[path].replace(old, new, 1)
    assert oracle.breaches(recipe, patched, MAX_FLAKE) == expected


def test_only_a_fixed_tolerance_with_room_has_a_safe_cut() -> None:
    assert oracle.has_safe_cut(Recipe(sharing="fixture"), MAX_FLAKE)
    assert not oracle.has_safe_cut(Recipe(room=min(ROOMS)), MAX_FLAKE)
    assert not oracle.has_safe_cut(Recipe(tolerance="scaled"), MAX_FLAKE)
    assert not oracle.has_safe_cut(Recipe(tolerance="z-score"), MAX_FLAKE)


def test_a_z_score_is_not_cut_although_the_bisection_overshoots() -> None:
    recipe = Recipe(
        "asserting helper", "z-score", "random.seed", samples=10000, centre=0.0
    )
    assert tune_and_judge(recipe).verdict == "refused easier-with-less"
