"""The places that spell a knob. Each kind of edit is one module of `edits/`.

Such a module makes its sites with `EditedFile.spliced`, or defines a frozen dataclass
that derives from `Site`, and whose fields are numbers, strings or tuples of those.
Nothing else has to list it. A new form of edit also needs an `undo` there, which
`edits/numbers_only.py` describes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from flakyfix.core.edits import Edit

Number = int | float


@dataclass(frozen=True)
class Site(ABC):
    """One place in the source, which can turn a knob's new value into edits."""

    path: str  # relative to the repository, with `/`
    line: int  # from 1
    column: int  # from 1, in characters
    offset: int  # in bytes, from the start of the file as it is on disk
    text: str  # the present value as spelled, such as `15_000` or `int(5e6)`
    value: Number  # what `text` stands for

    is_added: ClassVar[bool] = False  # whether the source lacks the site until edited

    @abstractmethod
    def edits(self, value: Number) -> tuple[Edit, ...]:
        """The edits that give this site `value`. None if it has that value now."""

    @classmethod
    def combine(cls, edits: Sequence[Edit]) -> Sequence[Edit]:
        """Reconcile the edits that several sites of this kind make at one offset."""
        return edits
