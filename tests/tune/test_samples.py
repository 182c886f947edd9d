"""The stages in which a proposal meets many tests."""

from flakyfix.core.trials import Case, Outcome
from flakyfix.tune import samples

CASES = [Case(f"t.py::t[{at}]", "t.py::t", at, order=at) for at in range(40)]
OTHER = Case("t.py::other", "t.py::other")


def runs(seconds_of):
    return {case: Outcome("passed", seconds_of(case.position)) for case in CASES}


def test_the_sample_is_where_the_time_is_and_unasked_tests_come_last():
    asked = runs(lambda at: 1.0 if at % 10 == 3 else 0.001)
    blamed, first, *later = samples.in_stages(asked, [OTHER, *CASES], blamed=[CASES[7]])
    assert blamed == [CASES[7]]
    assert [case.position for case in first] == [3, 13, 23, 33]
    rest = [case for stage in later for case in stage]
    assert rest == [*(case for case in CASES if case not in blamed + first), OTHER]


def test_quick_tests_all_run_at_once():
    assert list(samples.in_stages(runs(lambda at: 0.01), CASES, [])) == [CASES]


def test_the_share_is_that_of_the_tests_that_have_run():
    after = {CASES[0]: Outcome("passed", 0.5), OTHER: Outcome("passed", 9.0)}
    assert samples.share_left(runs(lambda at: 2.0), after) == 0.25
