"""Which cases a number reaches, where their parameters choose the code that runs."""

import harness
import pytest

SOURCE = """
    import os
    import pytest
    from descent import descend

    HAS_GPU = False
    STEPS = {"a": 1001, "b": 1002}
    SHARED = {"a": 1003, "b": 1004}
    each = pytest.mark.parametrize("algo", ["a", "b"])

    class Fast: ...
    class Slow: ...

    def all_steps():
        return sum(SHARED.values())

    @pytest.fixture
    def swapped(request):
        return {"a": "b", "b": "a"}[request.param]

    @pytest.mark.parametrize("algo", list(STEPS))
    def test_constant(algo):
        descend(steps=STEPS[algo])

    @each
    def test_shared(algo):
        descend(steps=SHARED[algo] + all_steps())

    @each
    def test_inline(algo):
        descend(steps={"é": 1, "a": 1005, "b": 1006}[algo])

    @each
    def test_local(algo):
        steps = {"a": 1007, "b": 1008}
        descend(steps=steps[algo])

    @each
    def test_eager(algo):
        {"a": descend(steps=1009), "b": 0}[algo]

    @pytest.mark.parametrize("model", [Fast, Slow], ids=["a", "b"])
    def test_branch(model):
        for _ in "x":
            if model in [Slow]:
                descend(steps=1010)
            elif HAS_GPU:
                descend(steps=1011)
        if model is Fast:
            return
        descend(steps=1012)

    @each
    def test_rebound(algo):
        algo = "a"
        if algo == "a":
            descend(steps=1013)

    @pytest.mark.parametrize("swapped", ["a", "b"], indirect=True)
    def test_indirect(swapped):
        if swapped == "a":
            descend(steps=1014)

    @each
    def test_skip_by_parameter(algo):
        if algo == "a":
            pytest.skip("no such combination")

    @each
    def test_skip_by_machine(algo):
        if algo == "a" and not HAS_GPU:
            pytest.skip("needs a GPU")

    @each
    def test_skip_after_a_way_out(algo):
        if os.environ.get("GPU"):
            return
        if algo == "a":
            pytest.skip("needs a GPU")

    @pytest.mark.parametrize("package", [None, "b"], ids=["a", "b"])
    def test_skip_without_package(package):
        if package is None:
            pytest.skip("not installed")
"""


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    project = harness.Project.create(tmp_path_factory.mktemp("unused"))
    project.commit({"descent.py": harness.DESCENT, "test_cases.py": SOURCE})
    with harness.bench(project) as bench:
        yield bench


def test_a_number_reaches_only_the_cases_that_can_use_it(bench):
    scan = bench.scan()
    reached = {
        knob.value: "".join(
            name[-2]
            for name, case in bench.cases.items()
            if bench.catalogue.reaches(knob, case)
        )
        for knob in (*scan.knobs, *scan.candidates)
        if knob.value > 1000
    }
    assert reached == {
        **dict.fromkeys([1001, 1005, 1007, 1011], "a"),
        **dict.fromkeys([1002, 1006, 1008, 1010, 1012], "b"),
        **dict.fromkeys([1003, 1004, 1009, 1013, 1014], "ab"),
    }


def test_only_a_skip_that_holds_on_every_machine_is_set_aside(bench):
    dormant = [name for name, case in bench.cases.items() if case.dormant]
    assert dormant == ["test_skip_by_parameter[a]"]


def test_a_case_that_skips_itself_does_not_block_the_others(project):
    test = """
        import pytest
        from descent import descend

        @pytest.mark.parametrize("squashed", [False, True])
        def test_descent(squashed):
            if not squashed:
                pytest.skip("only squashed output is supported")
            assert descend(steps=1500) < 0.02
    """
    project.commit({"descent.py": harness.DESCENT, "test_descent.py": test})
    options = ["test_descent.py::test_descent", "--quick", *harness.BRIEF]
    report = harness.InProcess(project.root).json("tune", *options)
    assert [each["reason"] for each in report["tests"]] == ["skipped", None]
    assert report["tests"][1]["verdict"] == "faster"
