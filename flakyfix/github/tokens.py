"""Keeping the job's secrets from the tests."""

import os
import re
import sys
from collections.abc import Mapping

# Whole words only: TOKENIZERS_PARALLELISM is no secret.
_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:TOKEN|PAT|SECRETS?|PASSWORD|PASSWD|CREDENTIALS?|(?:API|ACCESS|PRIVATE|SSH)_?KEY)(?:$|[_-])"
    r"|^(?:ACTIONS_|INPUT_|SSH_AUTH_SOCK$|GIT_ASKPASS$)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"gh[pousr]_\w{20}|github_pat_|authorization:|://[^/@\s:]*:[^/@\s]+@", re.IGNORECASE
)
_GITHUB_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN")
# Writing to these files sets the environment, path and outputs of later steps.
_RUNNER_FILES = (
    "GITHUB_ENV",
    "GITHUB_PATH",
    "GITHUB_OUTPUT",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
)


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    tokens = [
        environment[name]
        for name in _GITHUB_TOKENS
        if len(environment.get(name, "")) >= 8
    ]
    secret = {
        name
        for name, value in environment.items()
        if _SECRET_NAME.search(name)
        or _SECRET_VALUE.search(value)
        or any(token in value for token in tokens)
    }
    if any(
        name.startswith(("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_")) for name in secret
    ):
        secret.add(
            "GIT_CONFIG_COUNT"
        )  # git refuses to start when one of the numbered settings is missing
    return {name: value for name, value in environment.items() if name not in secret}


def for_tests() -> dict[str, str]:
    return {
        name: value
        for name, value in without_secrets(os.environ).items()
        if name not in _RUNNER_FILES
    }


def restart_without_secrets() -> None:
    """A process can read the environment that its ancestors started with, whatever they have unset since."""
    clean = without_secrets(os.environ)
    if os.name == "posix" and len(clean) < len(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], clean)
