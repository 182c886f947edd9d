"""Keeping the job's secrets from the tests."""

import os
import re
import sys
from collections.abc import Mapping

_SECRET_WORDS = (
    "TOKEN|PAT|SECRETS?|PASSWORD|PASSWD|CREDENTIALS?|(?:API|ACCESS|PRIVATE|SSH)_?KEY"
)
_SECRET_NAME = re.compile(
    # Whole words only: TOKENIZERS_PARALLELISM is no secret.
    rf"(?:^|[_-])(?:{_SECRET_WORDS})(?:$|[_-])"
    r"|^(?:ACTIONS_|INPUT_|SSH_AUTH_SOCK$|GIT_ASKPASS$)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"gh[pousr]_\w{20}|github_pat_"  # GitHub's tokens
    r"|authorization:"  # an HTTP header
    r"|://[^/@\s:]*:[^/@\s]+@",  # a password in a URL
    re.IGNORECASE,
)
_GITHUB_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN")
# A shorter value is a placeholder, and would be found in harmless variables.
_SHORTEST_TOKEN = 8
_NUMBERED_GIT_SETTINGS = ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_")
# Writing to these files sets the environment, path and outputs of later steps.
_RUNNER_FILES = (
    "GITHUB_ENV",
    "GITHUB_PATH",
    "GITHUB_OUTPUT",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
)


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that look like no secret, by their name or by their value."""
    tokens = [environment.get(name, "") for name in _GITHUB_TOKENS]
    tokens = [token for token in tokens if len(token) >= _SHORTEST_TOKEN]
    secret = set()
    for name, value in environment.items():
        holds_token = any(token in value for token in tokens)
        if holds_token or _SECRET_NAME.search(name) or _SECRET_VALUE.search(value):
            secret.add(name)
    # Git refuses to start when one of the numbered settings is missing.
    if any(name.startswith(_NUMBERED_GIT_SETTINGS) for name in secret):
        secret.add("GIT_CONFIG_COUNT")
    return {name: value for name, value in environment.items() if name not in secret}


def for_tests() -> dict[str, str]:
    """The environment in which the pull request's code may run."""
    environment = without_secrets(os.environ)
    for name in _RUNNER_FILES:
        environment.pop(name, None)
    return environment


def restart_without_secrets() -> None:
    """Replace this process with one that never had the secrets.

    A process can read the environment that its ancestors started with, whatever they
    have unset since.
    """
    clean = without_secrets(os.environ)
    if os.name == "posix" and len(clean) < len(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], clean)
