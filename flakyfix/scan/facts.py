"""What one file says, reduced to plain records that fit in JSON. Nothing here depends on another file."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flakyfix.core.knobs import Number


class Flag:
    """Bits of `Slot.flags`. Not an enum, whose members are slow to look up."""

    RAISES = 1  # under pytest.raises and its kin
    CHECKED = 2  # an operand of an assertion
    ARITHMETIC = 4  # only a part of the value that fills the slot
    CASE = 8  # directly in parametrize data
    DIVISOR = 16
    SUMMED = 32
    EQUAL = 64  # an operand of == or of an equality assertion
    INNER = 128  # in a nested function or class


class Literal(NamedTuple):
    line: int
    column: int
    offset: int
    text: str
    value: Number


class Slot(NamedTuple):
    """Where a value goes.

    role: keyword, positional, assignment, default, entry, option, parametrize, table, return, loop, bound,
    compare, index, slice or other.
    """

    role: str
    label: str = ""  # the keyword, target, key or loop variable; for a comparison, the names on its other side
    call: int = -1  # index into `Scope.calls`, or into `Scope.loops` for a loop
    position: int = -1
    path: tuple[
        int, ...
    ] = ()  # the index in each list or tuple between the slot and the value
    width: int = 0  # the length of the innermost of those
    flags: int = 0


class Call(NamedTuple):
    callee: str  # dotted; `Model().fit` for a method of a fresh object, `?.fit` for one of anything else
    positionals: int
    keywords: tuple[str, ...]
    starred: bool
    target: str  # the variable that takes the result


class Loop(NamedTuple):
    first_call: int
    end_call: int
    asserts: bool


@dataclass(eq=False)
class Scope:
    """A function with all that is nested in it, a class's header, or one statement of a module or class."""

    kind: str  # function, class or statement
    first: int
    last: int
    owner: int = -1  # index of the enclosing class
    name: str = ""
    binds: list[str] = field(default_factory=list)
    mutates: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)  # those that take a position
    keyword_only: list[str] = field(default_factory=list)
    positional_only: int = 0
    var_keyword: str = ""
    defaults: list[str] = field(default_factory=list)
    decorators: list[str] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)
    fixture: str = ""
    autouse: bool = False
    requests: list[str] = field(default_factory=list)  # fixtures asked for by a string
    parametrized: list[str] = field(default_factory=list)
    references: dict[str, int] = field(
        default_factory=dict
    )  # dotted names that are not local, with their counts
    fields_read: list[str] = field(default_factory=list)
    fields_set: list[str] = field(default_factory=list)
    overrides: list[tuple[str, str]] = field(
        default_factory=list
    )  # (variable, field that is set anew in it)
    inner: dict[str, list[str]] = field(
        default_factory=dict
    )  # the parameters of nested functions
    calls: list[Call] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    numbers: list[tuple[Literal, Slot]] = field(default_factory=list)
    uses: dict[str, list[Slot]] = field(default_factory=dict)
    path: str = ""  # filled in on loading: equal files share their facts in the cache


class Directive(NamedTuple):
    verb: str  # keep, keep-all (a whole function or class), tune or bad
    line: int
    first: int  # the lines that it governs
    last: int
    low: Number = 0
    high: Number = 0
    problem: str = ""


@dataclass
class Facts:
    scopes: list[Scope] = field(default_factory=list)
    imports: dict[str, list[str]] = field(
        default_factory=dict
    )  # name -> dotted origins, relative ones with dots
    star_imports: list[str] = field(default_factory=list)
    plugins: list[str] = field(default_factory=list)
    directives: list[Directive] = field(default_factory=list)
    error: tuple[int | None, str, str] | None = None  # line, slug, message

    def to_json(self) -> dict[str, Any]:
        scopes = [
            {key: value for key, value in vars(s).items() if value or value == 0}
            for s in self.scopes
        ]
        return {**vars(self), "scopes": scopes}

    @classmethod
    def from_json(cls, data: dict[str, Any], path: str) -> "Facts":
        facts = cls(**data)
        facts.scopes = [Scope(**scope, path=path) for scope in data["scopes"]]
        facts.directives = [Directive(*row) for row in data["directives"]]
        for scope in facts.scopes:
            scope.calls = [Call(*row) for row in scope.calls]
            scope.loops = [Loop(*row) for row in scope.loops]
            scope.numbers = [
                (Literal(*literal), Slot(*slot)) for literal, slot in scope.numbers
            ]
            scope.uses = {
                name: [Slot(*row) for row in rows] for name, rows in scope.uses.items()
            }
        return facts


class Decision(NamedTuple):
    """Why a number was or was not taken."""

    path: str
    line: int
    column: int
    text: str
    value: Number
    taken: bool
    pinned: bool  # by a directive
    reason: str


def last_part(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def first_part(dotted: str) -> str:
    return dotted.partition(".")[0].removesuffix("()")
