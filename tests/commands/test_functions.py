"""The cases of a function share its budget, and `scan --explain` keeps to one."""

from unittest import mock

from harness import InProcess

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.proof.functions import each_case


def test_cases_share_the_budget_of_their_function_within_the_total():
    now = [0]
    project = mock.MagicMock(settings=Settings(budget=3))
    cases = [mock.Mock(function=name) for name in "abc" for _ in range(5)]

    def work(case):
        now[0] += 1
        return case.function

    results = each_case(project, cases, Budget(5, lambda: now[0]), work)
    assert "".join(done or "." for _, done in results) == "aaa..bb........"


def test_a_node_id_is_explained_alone(tmp_path):
    source = """
        def helper():
            return fit(steps=300) * 7

        def test_one():
            assert helper() < 11

        def test_other():
            assert fit(steps=400) < 13
    """
    project = InProcess.create(tmp_path).commit({"test_it.py": source})
    numbers = project.json("scan", "--explain", "test_it.py::test_one")["numbers"]
    assert sorted(number["value"] for number in numbers) == [7, 11, 300]
