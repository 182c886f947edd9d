"""Runs a workflow's steps and those of our action, as far as GitHub's runner is needed.

Shell steps run for real. GitHub's own actions are stand-ins that keep caches and
artifacts in a folder.
"""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from fake_github import TOKEN
from projects import REPOSITORY

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_TERM = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[a-z]+(?:\.[\w-]+)+")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}


def load(path: str) -> dict:
    return yaml.safe_load((REPOSITORY / path).read_text())


def evaluate(expression: str, context: dict) -> object:
    """`context` has dotted names as its keys."""

    def in_python(term: re.Match) -> str:
        if term[0].startswith("'"):
            return term[0]
        return _OPERATORS.get(term[0]) or repr(context.get(term[0], ""))

    functions = {"cancelled": lambda: False, "fromJSON": json.loads}
    return eval(_TERM.sub(in_python, expression).strip(), functions)


def filled(value: object, context: dict) -> str:
    return _EXPRESSION.sub(lambda found: str(evaluate(found[1], context)), str(value))


def is_due(job_or_step: dict, has_failed: bool, context: dict) -> bool:
    condition = _EXPRESSION.sub(r"\1", job_or_step.get("if", "True"))
    if has_failed and "cancelled()" not in condition:
        return False
    return bool(evaluate(condition, context))


@dataclass
class Runner:
    """Each job gets the same paths, emptied."""

    folder: Path
    remote: Path
    # By name, shell commands that stand in for steps. They are given the context.
    stand_ins: dict[str, Callable[[dict], str | None]] = field(default_factory=dict)
    log: str = ""
    # The job and the name of each shell step that saw the token.
    token_holders: list[tuple[str, str]] = field(default_factory=list)
    runs: int = 0

    def __post_init__(self) -> None:
        self.workspace = self.folder / "workspace"
        self.temp = self.folder / "temp"
        self.artifacts = self.folder / "artifacts"
        self._caches: dict[str, Path] = {}

    def run(self, workflow: dict, **inputs: str) -> dict[str, str]:
        """The result of each job."""
        self.runs += 1
        shutil.rmtree(self.artifacts, ignore_errors=True)
        context = {f"inputs.{name}": value for name, value in inputs.items()}
        context |= {
            "github.sha": os.environ["GITHUB_SHA"],
            "github.run_id": self.runs,
            "github.run_attempt": 1,
            "github.token": TOKEN,
            "runner.temp": str(self.temp),
        }
        results: dict[str, str] = {}
        for name, job in workflow["jobs"].items():
            # GitHub skips a job after the failure of any job that leads up to it.
            results[name] = "skipped"
            if is_due(job, "failure" in results.values(), context):
                copies = self._copies(job, context)
                passed = [self._job(name, job, copy) for copy in copies]
                results[name] = "success" if all(passed) else "failure"
                for key, value in job.get("outputs", {}).items():
                    context[f"needs.{name}.outputs.{key}"] = filled(value, copies[0])
            context[f"needs.{name}.result"] = results[name]
        return results

    def _copies(self, job: dict, context: dict) -> list[dict]:
        for key, values in job.get("strategy", {}).get("matrix", {}).items():
            values = json.loads(filled(values, context))
            total = {"strategy.job-total": len(values)}
            return [{**context, **total, f"matrix.{key}": each} for each in values]
        return [dict(context)]

    def _job(self, name: str, job: dict, context: dict) -> bool:
        for folder in (self.workspace, self.temp):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        self._name = name
        self._at_end: list[Callable[[], object]] = []
        passed = self._steps(job["steps"], context)
        for action in self._at_end if passed else ():
            action()
        return passed

    def _steps(self, steps: list[dict], context: dict) -> bool:
        has_failed = False
        for step in steps:
            if is_due(step, has_failed, context):
                outputs = self._step(step, context)
                has_failed |= outputs is None
                prefix = f"steps.{step.get('id')}"
                context[f"{prefix}.outcome"] = "failure"
                if outputs is not None:
                    context[f"{prefix}.outcome"] = "success"
                    context |= {f"{prefix}.outputs.{k}": v for k, v in outputs.items()}
        return not has_failed

    def _step(self, step: dict, context: dict) -> dict[str, str] | None:
        """Its outputs; None if it failed."""
        stand_in = self.stand_ins.get(step.get("name", ""))
        script = (stand_in and stand_in(context)) or step.get("run")
        if script:
            variables = {k: filled(v, context) for k, v in step.get("env", {}).items()}
            return self._shell(step["name"], script, variables)
        given = {k: filled(v, context) for k, v in step.get("with", {}).items()}
        action = step["uses"].partition("@")[0].partition("/")[2]
        if action == "flakyfix":
            return self._flakyfix(given, context)
        return getattr(self, "_" + re.sub(r"\W", "_", action))(given)

    def _shell(self, name: str, script: str, variables: dict) -> dict | None:
        assert "${{" not in script, "a value that is pasted into a script is run"
        outputs = self.temp / "outputs"
        outputs.write_text("")
        environment = {k: v for k, v in os.environ.items() if k != "GITHUB_TOKEN"}
        environment |= {
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_ACTION_PATH": str(REPOSITORY),
            "PATH": os.pathsep.join(
                [str(Path(sys.executable).parent), os.getenv("PATH")]
            ),
            **variables,
        }
        if TOKEN in environment.values():
            self.token_holders.append((self._name, name))
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.workspace,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.log += done.stdout
        if done.returncode:
            return None
        return dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    def _flakyfix(self, given: dict, context: dict) -> dict | None:
        action = load("action.yml")
        assert given.keys() <= action["inputs"].keys()
        inputs = {
            f"inputs.{name}": given.get(name, filled(each.get("default"), context))
            for name, each in action["inputs"].items()
        }
        return {} if self._steps(action["runs"]["steps"], inputs) else None

    def _checkout(self, given: dict) -> dict:
        options = ["--depth=1"] if given.get("fetch-depth") != "0" else []
        source = self.remote.as_uri()
        clone = ["git", "clone", "-q", "-b", "main", *options, source, self.workspace]
        subprocess.run(clone, check=True)
        return {}

    def _setup_python(self, given: dict) -> dict:
        return {"python-path": sys.executable}

    def _upload_artifact(self, given: dict) -> dict:
        if Path(given["path"]).exists():
            shutil.copytree(given["path"], self.artifacts / given["name"])
        return {}

    def _download_artifact(self, given: dict) -> dict | None:
        found = sorted(self.artifacts.glob(given.get("name") or given["pattern"]))
        for artifact in found:
            own_folder = artifact.name if len(found) > 1 else ""
            shutil.copytree(artifact, Path(given["path"], own_folder))
        return {} if found or "pattern" in given else None

    def _cache(self, given: dict) -> dict:
        self._at_end.append(lambda: self._cache_save(given))
        return self._cache_restore(given)

    def _cache_restore(self, given: dict) -> dict:
        key = given["key"]
        prefix = given.get("restore-keys", key)
        for found in [each for each in self._caches if each.startswith(prefix)][-1:]:
            shutil.copytree(self._caches[found], self.folder, dirs_exist_ok=True)
        return {"cache-hit": str(key in self._caches).lower(), "cache-primary-key": key}

    def _cache_save(self, given: dict) -> dict:
        if given["key"] in self._caches:
            return {}
        cache = self._caches[given["key"]] = self.folder / "caches" / given["key"]
        cache.mkdir(parents=True)
        wanted, *excluded = given["path"].splitlines()
        pattern = self.workspace / wanted
        for path in pattern.parent.glob(pattern.name):
            if any(fnmatch.fnmatch(str(path), f"*/{each[1:]}") for each in excluded):
                continue
            target = cache / path.relative_to(self.folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, target)
        return {}
