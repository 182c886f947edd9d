"""What was learnt about randomness during one part of a run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# The values of `HiddenSource` in flakyfix.core.trials, which the probe cannot import.
CHILD_PROCESS = "child-process"
COMPILED_CODE = "compiled-code"
DEVICE = "device"


@dataclass
class Findings:
    """The findings of the imports, a shared fixture, a test or a child process."""

    drawn: bool = False
    # The lines that set a seed. A dict keeps them in the order in which they ran.
    sites: dict[str, None] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)
    unvaried: set[str] = field(default_factory=set)
    # The process ids of the children that owe a report.
    children: set[int] = field(default_factory=set)
    # The ids of seeds in test code that were passed to something other than a
    # generator that we know.
    unused: set[int] = field(default_factory=set)
    # The id and value of each constant that test code gave a name such as `seed`.
    defined: set[tuple[int, int]] = field(default_factory=set)
    # The values of the seeds that were passed on from a variable.
    forwarded: set[int] = field(default_factory=set)

    def add(self, other: Findings) -> None:
        for name, value in vars(other).items():
            vars(self)[name] |= value

    def unused_seeds(self) -> list[int]:
        """The ids of the seeds that vary only if they are varied in the source."""
        never_forwarded = {
            seed_id for seed_id, value in self.defined if value not in self.forwarded
        }
        return sorted(self.unused | never_forwarded)

    def to_json(self) -> dict[str, Any]:
        return {
            "drawn": self.drawn,
            "sites": list(self.sites),
            "hidden": sorted(self.hidden),
            "unvaried": sorted(self.unvaried),
            "children": sorted(self.children),
            "unused": self.unused_seeds(),
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Findings:
        return cls(
            drawn=fields["drawn"],
            sites=dict.fromkeys(fields["sites"]),
            hidden=set(fields["hidden"]),
            unvaried=set(fields["unvaried"]),
            children=set(fields["children"]),
            unused=set(fields["unused"]),
        )
