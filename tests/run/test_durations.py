"""Reports as CI systems, plugins and mergers write them."""

import pytest

from flakyfix.run.durations import Durations, files_of

FIT, OTHER = "tests/test_m.py::test_fit", "tests/test_m.py::test_other"


def case(name="test_fit", inside="", owner="tests.test_m"):
    return f'<testcase classname="{owner}" name="{name}" time="1">{inside}</testcase>'


def suite(*cases, count=None):
    return f'<testsuite tests="{count or len(cases)}">{"".join(cases)}</testsuite>'


@pytest.fixture
def read(tmp_path):
    def read(*suites):
        (tmp_path / "ci.xml").write_text(f"<testsuites>{''.join(suites)}</testsuites>")
        return Durations([tmp_path / "ci.xml"])

    return read


def counts(durations, test=FIT):
    attempts = durations.of([test])[test]
    return attempts.passes, attempts.failures


def test_jobs_in_one_file_are_no_reruns(read):
    job = case(), case("test_other")
    assert counts(read(suite(*job), suite(*job))) == (2, 0)
    assert counts(read(suite(suite(*job), suite(*job)))) == (2, 0)
    assert counts(read(suite(*job, *job))) == (2, 0)
    assert counts(read(suite(*job), suite(case(inside="<failure/>")))) == (1, 1)


def test_a_rerun_counts_even_if_another_worker_reports_in_between(read):
    assert counts(read(suite(case(), case("test_other"), case(), count=2))) == (1, 1)


def test_a_skipped_subtest_hides_no_failed_one(read):
    assert counts(read(suite(case(inside="<skipped/><failure/>")))) == (0, 1)
    assert counts(read(suite(case(inside="<skipped/>")))) == (0, 0)


@pytest.mark.parametrize("parameters", ["", "[a@b.c]"])
@pytest.mark.parametrize("group", ["", "@gpu.0"])
def test_the_group_of_xdist_is_no_part_of_a_name(read, parameters, group):
    durations = read(suite(case(f"test_fit{parameters}{group}")))
    assert counts(durations, FIT + parameters) == (1, 0)


def test_the_prefixes_of_jobs_are_passed_over(read):
    durations = read(
        suite(case(owner="py3.12.tests.test_m")),
        suite(case(owner="mac.tests.test_m", inside="<error/>")),
    )
    assert counts(durations) == counts(durations, f"sub/{FIT}") == (1, 1)
    assert not durations.of([OTHER, "docs/test_m.py::test_fit"])
    paths = ["tests/test_m.py", "docs/test_m.py", "tests/test_n.py"]
    assert files_of(durations.by_name, paths) == paths[:1]


def test_the_report_of_a_real_pytest(project, monkeypatch):
    source = """
        import pytest
        attempts = []

        @pytest.mark.flaky(reruns=1)
        @pytest.mark.xdist_group("big")
        def test_fit():
            attempts.append(1)
            assert len(attempts) == 2

        def test_other():
            pass
    """
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    project.write({"tests/test_m.py": source}).pytest(
        "-n1", "--dist=loadgroup", "--junit-prefix=linux", "--junitxml=ci.xml"
    )
    durations = Durations([project.root / "ci.xml"])
    assert (counts(durations), counts(durations, OTHER)) == ((1, 1), (1, 0))
