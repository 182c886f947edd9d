"""The errors that cross stages."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileError:
    """Why a file, or a directive in it, could not be read."""

    path: str
    line: int | None
    slug: str
    message: str


class UserError(Exception):
    """Bad usage, or an environment that cannot run the tests.

    docs/results.md lists each slug.
    """

    def __init__(self, slug: str, message: str, remedy: str = "") -> None:
        super().__init__(slug, message, remedy)
        self.slug = slug
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        if self.remedy:
            return f"{self.slug}: {self.message}\n{self.remedy}"
        return f"{self.slug}: {self.message}"


class BudgetSpent(Exception):
    """The time allowed for a test ran out, or the user ended it."""


class UnintendedEdit(Exception):
    """Edits did something else than they were meant to. That is a bug in flakyfix."""
