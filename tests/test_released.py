"""All that 0.1.0 and 0.2.0 offered keeps its spelling. Nothing is ever taken off."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args, get_type_hints

import pytest
import yaml  # type: ignore[import-untyped, unused-ignore]
from projects import REPOSITORY, Project

from flakyfix import cli
from flakyfix.config import settings
from flakyfix.core import results, surveys, trials
from flakyfix.core.profiles import TimedCall
from flakyfix.github import artifact
from flakyfix.github import main as bot

RUN_FLAGS = """
    --json --html --python -j --jobs --seed --budget --goal --max-flake --headroom
    --min-saving --max-memory --no-fork --scheduler
"""
FLAGS = {
    "": "--version",
    "scan": "--json --explain",
    "measure": f"{RUN_FLAGS} --runs --replay",
    "tune": f"""
        {RUN_FLAGS} -o --output --apply --slowest --durations --changed --total-budget
        --quick --max-added --shard --export --import
    """,
    "survey": f"{RUN_FLAGS} --durations --write-durations --total-budget",
    "merge": "--json -o --output --html",
    "verify": f"{RUN_FLAGS} --base --knobs-only",
    "check": "--json --strict",
    "report": "--json --markdown --html",
    "clean": "--json",
}
BOT_FLAGS = {
    "run": "--out --python --total-budget --slowest --strict --shard --survey",
    "survey": "--out --python",
    "merge": "--exports --out",
    "post": "--from --dry-run --open-pr --branch",
}
# Each setting's default, a value as it is typed, and what that is read as.
SETTINGS = {
    "python": (None, "python3", "python3"),
    "jobs": (None, "3", 3),
    "seed": (0, "5", 5),
    "budget": (900, "1h30m", 5400),
    "total-budget": (None, "90s", 90),
    "goal": ("auto", "stable", "stable"),
    "max-flake": (0.01, "5%", 0.05),
    "quick": (False, "yes", True),
    "max-added": (20, "1m", 60),
    "headroom": (1.5, "2", 2),
    "min-saving": (0.1, "0.5s", 0.5),
    "fork": (True, "no", False),
    "max-memory": (None, "512", 512),
    "scheduler": (None, "name:8786", "name:8786"),
    "pytest-args": ((), "-m slow", ("-m", "slow")),
    "test-paths": ((), "a, b", ("a", "b")),
    "work-names": ((), "a", ("a",)),
    "rate-names": ((), "a", ("a",)),
    "batch-names": ((), "a", ("a",)),
    "chains-names": ((), "a", ("a",)),
    "never-names": ((), "a", ("a",)),
}
# By the page that explains them.
SLUGS = {
    "results.md": """
        no-knobs repeated-number no-effect already-fast already-reliable no-safe-saving
        not-worth-it seed-dependent flaky no-cure always-fails skipped timed-out
        easier-with-less looser-tolerance assertion-lost branch-lost fault-missed
        no-headroom not-reliable own-seed-fails sibling shared-knob budget
        hard-case case-lost file-broken bad-edit runs-alike unread-assertion
        branches-unseen bug-unseen size-unchecked tests-unseen

        not-a-repository outside-repository no-git git-failed unknown-ref
        unknown-setting bad-setting no-python no-pytest pytest-failed no-such-path
        no-such-test bad-directive bad-output bad-patch bad-durations source-changed
        wrong-code environment-fault no-cluster cluster-mismatch cluster-lost
        store-failed system-error store-too-new no-results in-use
        no-exports bad-export stale-export

        syntax-error unsupported-syntax bad-encoding too-large too-deep symbolic-link
        unreadable
    """,
    "ci.md": "work-raised work-outsized work-cut history-missing",
    "bot.md": """
        unsafe-event bad-event persisted-credentials wrong-checkout shallow-checkout
        flakyfix-failed bad-artifact wrong-commit wrong-pull-request no-token
        no-pygithub read-only-token rate-limited github-failed branch-in-use git-failed
        system-error
    """,
}
REPORT_FIELDS = {
    "Change": "path line name old new kind narrowed",
    "Spread": "values bounds used nans infinities",
    "Assertion": "where text side before after",
    "Candidate": "values seconds margin runs failures chosen",
    "Guard": "name part test passed detail outcome",
    "Confirmation": "test runs failures flake_bound pooled_cases own_runs",
    "Draft": "speedup runs flake_bound changes missing finish needed_budget",
    "Replay": "seed command message",
    "TestResult": """
        id verdict reason message remedy speedup flake_bound changes runs failures
        flake_interval random seconds seconds_after baseline_runs baseline_failures
        assertions candidates guards confirmations replays notes diff tuning_seconds
        checks_little unvaried draft
    """,
    "Cost": "cpu_seconds runs stage_cpu_seconds reused_runs wall_seconds",
    "Report": """
        schema tool command patch applied tests cost diff any_failure_bound
        seconds_saved payback_runs max_flake headroom environment repeat notes
        draft_patch draft_diff quick
    """,
}
REPORT_VALUES = {
    ("TestResult", "verdict"): """
        faster stabilised unchanged unconfirmed refused measured accepted rejected
    """,
    ("Change", "kind"): "work rate batch chains",
    ("Assertion", "side"): "upper lower",
    ("Report", "command"): "tune measure verify",
}
GUARD_OUTCOMES = "passed failed no-evidence"
SURVEY_FIELDS = {
    "Survey": """
        schema tool command tests flaky seconds expected_saving next_command cost
    """,
    "SurveyedTest": """
        id cases seconds finding expected_saving draft_seconds quick_seconds
        cost_seconds knobs calls
    """,
    "SurveyedKnob": "path line name value",
    "FlakyTest": "id passes failures",
}
TIMED_CALL_FIELDS = "name where share"
SURVEY_FINDINGS = """
    roomy checks-little at-limit fixed-cost easier-with-less fails not-probed
"""
STAGES = "baseline search guard confirm"
GUARDS = """
    own-seed headroom assertions bounds licence branches faults saving confirmation
    cases randomness named-bug meaning unread reach files
"""
# No call applies these any more. Stored reports and exports may still name them.
FORMER_GUARDS = "meaning"
KNOB_FIELDS = "path line column name kind value tests text form low high echoes below"
CANDIDATE_FIELDS = "path line column name value text tests form is_size echoes"
NUMBER_FIELDS = "path line column text value taken pinned reason"
FILE_ERROR_FIELDS = "path line slug message"
FINDING_FIELDS = "path line column name value tests slug old fails message"
MANIFEST_FIELDS = "head pull merged finished failed"
HOOKS = "flakyfix-check flakyfix-tune"
ACTION_INPUTS = """
    stage folder python total-budget slowest strict options branch token
    shard survey exports
"""
ACTION_STAGES = "survey run merge post open-pr"
BOT_FILES = """
    run.json tune.json tune.html verify.json verify.html flakyfix.patch
    flakyfix.draft.patch durations.json survey.txt survey.html
"""
VARIABLES = "FLAKYFIX_PYTHON FLAKYFIX_SEEDING"

BEFORE = """
    def test_raised():
        assert fit(steps=100) < 1

    def test_cut():
        assert fit(n_samples=900) < 1

    def test_directives():
        assert fit(steps=500) < 1  # flakyfix: keep
        assert fit(width=64) < 1  # flakyfix: tune 16..1024
"""
AFTER = BEFORE.replace("=100", "=2000").replace("=900", "=90")

Capture = pytest.CaptureFixture[str]


def missing(released: str, present: Any) -> set[str]:
    """Those of the words in `released` that are not among `present`."""
    return set(released.split()) - set(present)


def flags_in_help(
    main: Callable[[Sequence[str]], int], command: str, capsys: Capture
) -> list[str]:
    assert main([*command.split(), "--help"]) == 0
    return re.findall(r"(?<![\w-])--?[a-z][a-z-]*", capsys.readouterr().out)


def call(capsys: Capture, *words: str, status: int = 0) -> Any:
    assert cli.main([*words, "--json"]) == status
    return json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def source() -> str:
    files = (REPOSITORY / "flakyfix").rglob("*.py")
    return "".join(file.read_text(encoding="utf-8") for file in files)


@pytest.fixture(scope="module")
def slugs_in_source(source: str) -> set[str]:
    """Each word that is a whole string, or that stands as a slug in a message."""
    return set(re.findall(r'"(?:flakyfix: )?([a-z-]+)[":]', source))


@pytest.fixture
def changed(project: Project, monkeypatch: pytest.MonkeyPatch) -> Project:
    """The current folder: one count raised, one cut, and one unreadable file."""
    project.commit({"test_fit.py": BEFORE})
    monkeypatch.chdir(project.root)
    return project.write({"test_fit.py": AFTER, "test_bad.py": "def test(:\n  f(9)"})


@pytest.mark.parametrize("command", FLAGS)
def test_commands_and_flags(command: str, capsys: Capture) -> None:
    assert not missing(FLAGS[command], flags_in_help(cli.main, command, capsys))


@pytest.mark.parametrize("stage", BOT_FLAGS)
def test_the_bots_stages_and_flags(stage: str, capsys: Capture) -> None:
    assert not missing(BOT_FLAGS[stage], flags_in_help(bot.main, stage, capsys))


def test_quick_has_its_own_limit(tmp_path: Path) -> None:
    assert settings.load(tmp_path, tmp_path, {"quick": True}).max_flake == 0.1


def test_settings_and_their_defaults(tmp_path: Path) -> None:
    defaults = settings.load(tmp_path, tmp_path, {})
    for key, (default, typed, value) in SETTINGS.items():
        # One at a time, as `quick` changes `max-flake`.
        (tmp_path / "setup.cfg").write_text(f"[flakyfix]\n{key} = {typed}\n")
        chosen = settings.load(tmp_path, tmp_path, {})
        name = key.replace("-", "_")
        assert (getattr(defaults, name), getattr(chosen, name)) == (default, value)


@pytest.mark.parametrize("page", SLUGS)
def test_slugs(page: str, slugs_in_source: set[str]) -> None:
    explained = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    assert not missing(SLUGS[page], re.findall(r"`([a-z-]+)`", explained))
    assert not missing(SLUGS[page], slugs_in_source)


@pytest.mark.parametrize("record", REPORT_FIELDS)
def test_the_fields_of_a_report(record: str) -> None:
    present = [field.name for field in fields(getattr(results, record))]
    assert not missing(REPORT_FIELDS[record], present)


def test_the_values_of_a_report(slugs_in_source: set[str]) -> None:
    for (record, name), released in REPORT_VALUES.items():
        allowed = get_args(get_type_hints(getattr(results, record))[name])
        assert not missing(released, allowed)
    assert not missing(GUARD_OUTCOMES, get_args(results.GuardOutcome))
    assert not missing(STAGES, trials.STAGES)
    assert missing(GUARDS, slugs_in_source) == set(FORMER_GUARDS.split())
    empty = json.loads(results.Report().to_json())
    assert (empty["schema"], empty["tool"]) == (1, "flakyfix")


@pytest.mark.parametrize("record", SURVEY_FIELDS)
def test_the_fields_of_a_survey(record: str) -> None:
    present = [field.name for field in fields(getattr(surveys, record))]
    assert not missing(SURVEY_FIELDS[record], present)


def test_the_values_of_a_survey() -> None:
    assert not missing(SURVEY_FINDINGS, [each.value for each in surveys.Prospect])
    assert not missing(TIMED_CALL_FIELDS, [field.name for field in fields(TimedCall)])
    empty = surveys.Survey()
    assert (empty.schema, empty.tool, empty.command) == (1, "flakyfix", "survey")


def test_the_candidates_of_scan(changed: Project, capsys: Capture) -> None:
    test = """
        from model import fit

        def test_it():
            data = randn(640, 3)
            error = fit(data)
            assert error < 1
    """
    changed.write({"model.py": "def fit(data, steps=500): ...", "test_it.py": test})
    found = call(capsys, "scan", "test_it.py")["candidates"]
    by_value = {candidate["value"]: candidate for candidate in found}
    assert not missing(CANDIDATE_FIELDS, by_value[640])
    assert (by_value[640]["form"], by_value[640]["is_size"]) == ("positional", True)
    assert (by_value[None]["text"], by_value[None]["default"]) == (None, 500)


def test_the_json_of_scan_and_its_directives(changed: Project, capsys: Capture) -> None:
    scan = call(capsys, "scan", "--explain")
    assert scan["schema"] == 1
    assert not missing(KNOB_FIELDS, scan["knobs"][0])
    assert not missing(NUMBER_FIELDS, scan["numbers"][0])
    assert not missing(FILE_ERROR_FIELDS, scan["errors"][0])
    knobs = {knob["value"]: knob for knob in scan["knobs"]}
    assert knobs.keys() == {2000, 90, 64}
    assert (knobs[64]["low"], knobs[64]["high"]) == (16, 1024)


def test_the_json_of_check_and_clean(changed: Project, capsys: Capture) -> None:
    check = call(capsys, "check", status=1)
    assert not missing("schema findings errors", check)
    assert not missing(FINDING_FIELDS, check["findings"][0])
    found = {finding["slug"]: finding["fails"] for finding in check["findings"]}
    assert found == {"work-raised": True, "work-cut": False}
    assert not missing("schema bytes leftovers", call(capsys, "clean"))


def test_bad_usage_exits_2(changed: Project) -> None:
    assert cli.main(["no-such-command"]) == 2
    assert cli.main(["report"]) == 2


@pytest.mark.parametrize(
    ("error", "status"), [(OSError, 2), (RuntimeError, 3), (KeyboardInterrupt, 130)]
)
def test_the_exit_status_of_an_exception(
    monkeypatch: pytest.MonkeyPatch, error: type[BaseException], status: int
) -> None:
    def fail(options: object) -> int:
        raise error

    monkeypatch.setattr("flakyfix.commands.clean.run", fail)
    assert cli.main(["clean"]) == status


def test_the_names_of_files_and_variables(source: str) -> None:
    assert not missing(f"{BOT_FILES} {VARIABLES}", re.findall(r'"([\w.]+)"', source))


def test_hooks_the_action_and_the_artifact() -> None:
    hooks = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text())
    assert not missing(HOOKS, [hook["id"] for hook in hooks])
    assert not missing(ACTION_INPUTS, action["inputs"])
    stages = re.findall(r"`([a-z-]+)`", action["inputs"]["stage"]["description"])
    assert not missing(ACTION_STAGES, stages)
    assert not missing(MANIFEST_FIELDS, artifact.Manifest.model_fields)
    assert (artifact.MANIFEST, artifact.PATCH) == ("run.json", "flakyfix.patch")
