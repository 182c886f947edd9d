"""Facts on their way to people. report/remarks.toml has the sentence for each key."""

from collections.abc import Mapping
from dataclasses import dataclass

from flakyfix.core.reasons import Reason


@dataclass(frozen=True)
class Remark:
    key: str  # "section.name" in report/remarks.toml
    facts: Mapping[str, object]


def remark(key: str, /, **facts: object) -> Remark:
    """A fact is a number, text, a setting, another remark or a list of remarks."""
    return Remark(key, facts)


@dataclass(frozen=True)
class Refusal:
    """Why a test gets no confirmed change, and what was seen."""

    reason: Reason
    detail: Remark | None = None
