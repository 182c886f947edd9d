"""What the user is told when git does not open a checkout."""

import os

import pytest

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout


def complaint(folder):
    with pytest.raises(UserError) as raised:
        Checkout.find(folder)
    return str(raised.value)


def test_a_checkout_of_another_user_needs_trust(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    said = complaint(project.root)
    assert "safe.directory" in said and "git init" not in said


def test_only_a_folder_outside_any_checkout_needs_git_init(project, tmp_path_factory):
    assert "git init" in complaint(tmp_path_factory.mktemp("plain"))
    project.write({".git/config": "[broken"})
    assert "git init" not in complaint(project.root)
