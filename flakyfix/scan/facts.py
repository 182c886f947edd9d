"""What one file says, reduced to plain records that fit in JSON.

Nothing here depends on another file, so facts can be cached by the file's content.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from flakyfix.core.knobs import Number

NO_INDEX = -1
# In `Scope.requests`: a fixture whose name is computed, so that it may be any.
ANY_FIXTURE = "*"


class Flag:
    """Bits of `Slot.flags`. Not an enum.Flag, whose operators are far too slow here."""

    RAISES = 1  # under pytest.raises, pytest.warns and the like
    CHECKED = 2  # an operand of an assertion
    ARITHMETIC = 4  # only a part of the value that fills the slot
    CASE = 8  # directly in parametrize data
    DIVISOR = 16  # to the right of / or //
    SUMMED = 32  # an operand of +
    EQUAL = 64  # an operand of == or of an equality assertion
    INNER = 128  # in a nested function or class
    ASSERTED = 256  # anywhere within an assertion
    FACTOR = 512  # with ARITHMETIC: the innermost formula grows in proportion to it
    ERROR = 1024  # with RAISES: an exception is expected, and not only a warning


class Role(StrEnum):
    """How a value is used. A knob's `form` is spelled after these."""

    KEYWORD = "keyword"  # fit(steps=VALUE)
    POSITIONAL = "positional"  # fit(VALUE)
    ASSIGNMENT = "assignment"  # steps = VALUE
    UPDATE = "update"  # steps += VALUE
    DEFAULT = "default"  # def fit(steps=VALUE)
    ENTRY = "entry"  # {"steps": VALUE}
    OPTION = "option"  # "--steps VALUE"
    PARAMETRIZE = "parametrize"  # parametrize("steps", [VALUE])
    TABLE = "table"  # for steps in [VALUE], and absl's parameterized
    UNPACK = "unpack"  # steps, rate = VALUE
    RETURN = "return"  # return VALUE
    LOOP = "loop"  # for _ in range(VALUE)
    BOUND = "bound"  # while step < VALUE
    COMPARE = "compare"  # loss < VALUE
    INDEX = "index"  # data[VALUE]
    SLICE = "slice"  # data[:VALUE]
    LENGTH = "length"  # [0] * VALUE
    CALL = "call"  # VALUE()
    TARGET = "target"  # VALUE.steps = 5
    OTHER = "other"


# The roles that put a value into a variable or a parameter.
BINDING_ROLES = frozenset(
    {Role.ASSIGNMENT, Role.DEFAULT, Role.PARAMETRIZE, Role.TABLE, Role.UNPACK}
)
# The roles whose value is a list with one row for each case or turn.
TABLE_ROLES = frozenset({Role.PARAMETRIZE, Role.TABLE})
# Six times quicker than calling Role, which matters for a million slots.
_ROLES = {role.value: role for role in Role}


class Literal(NamedTuple):
    """A number as it is written, which may be a constant expression like `10**4`."""

    line: int
    column: int
    offset: int
    text: str
    value: Number


class Slot(NamedTuple):
    """Where a value goes."""

    role: Role
    # The keyword, target, key or loop variable. For a table, its column names with
    # commas between. For a comparison, the name on its other side.
    label: str = ""
    call: int = NO_INDEX  # into `Scope.calls`, or into `Scope.loops` for a loop
    position: int = NO_INDEX  # among the call's arguments
    # The index in each list or tuple between the slot and the value.
    path: tuple[int, ...] = ()
    width: int = 0  # the length of the innermost of those lists
    flags: int = 0
    holder: str = ""  # for an entry, the variable that its dict is assigned to


class Call(NamedTuple):
    """One call expression."""

    # Dotted. `Model().fit` is a method of a fresh object, `?.fit` of anything else.
    callee: str
    positionals: int
    keywords: tuple[str, ...]
    starred: bool
    target: str  # the variable that takes the result


class Loop(NamedTuple):
    """The part of `Scope.calls` that lies in a loop's body."""

    first_call: int
    end_call: int


class Column(NamedTuple):
    """The values that stand at the same place in the rows of a list."""

    variable: str  # that holds the list; empty if it is written where it is used
    offsets: list[int]  # of the numbers
    names: list[str]  # of the variables that stand in place of numbers


class ScopeKind(StrEnum):
    """What sort of code a scope holds."""

    FUNCTION = "function"
    CLASS = "class"
    STATEMENT = "statement"
    SCRIPT = "script"  # a statement under `if __name__ == "__main__"`


@dataclass(eq=False)
class Scope:
    """The unit of code that a test either runs or does not.

    It is a function with all that is nested in it, a class's header, or one statement
    of a module or class.
    """

    kind: ScopeKind
    first: int  # line
    last: int
    owner: int = NO_INDEX  # of the enclosing class, in `Facts.scopes`
    name: str = ""
    binds: list[str] = field(default_factory=list)
    mutates: list[str] = field(default_factory=list)

    # The header of a function or class.
    parameters: list[str] = field(default_factory=list)  # those that take a position
    keyword_only: list[str] = field(default_factory=list)
    positional_only: int = 0  # how many of `parameters` take no keyword
    var_keyword: str = ""  # the name after `**`
    defaults: list[str] = field(default_factory=list)  # parameters that have one
    decorators: list[str] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)

    # What it means to pytest.
    fixture: str = ""  # the name under which it is one
    autouse: bool = False
    requests: list[str] = field(default_factory=list)  # fixtures named by a string
    parametrized: list[str] = field(default_factory=list)

    # Dotted names that are not local, and how often each occurs.
    references: dict[str, int] = field(default_factory=dict)
    # Attributes and string keys.
    fields_read: list[str] = field(default_factory=list)
    fields_set: list[str] = field(default_factory=list)
    # (variable, field) for each field that is set before the variable is used.
    overrides: list[tuple[str, str]] = field(default_factory=list)
    # Nested functions, with their positional parameters.
    inner: dict[str, list[str]] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    numbers: list[tuple[Literal, Slot]] = field(default_factory=list)
    # Of each dotted name, and of what is looked up in one: see `item_name`.
    uses: dict[str, list[Slot]] = field(default_factory=dict)

    path: str = ""  # filled in on loading, as equal files share their cached facts

    @property
    def is_function(self) -> bool:
        return self.kind is ScopeKind.FUNCTION

    @property
    def is_class(self) -> bool:
        return self.kind is ScopeKind.CLASS

    @property
    def is_statement(self) -> bool:
        return self.kind is ScopeKind.STATEMENT

    @property
    def is_member(self) -> bool:
        """Whether it stands in the body of a class."""
        return self.owner != NO_INDEX

    @property
    def span(self) -> tuple[int, int]:
        return self.first, self.last

    def holds(self, path: str, line: int) -> bool:
        return self.path == path and self.first <= line <= self.last

    def uses_with_attributes(self, variable: str) -> list[Slot]:
        """The uses of `variable` and of `variable.anything`."""
        found = []
        for name, slots in self.uses.items():
            if name == variable or name.startswith(f"{variable}."):
                found += slots
        return found


class Verb(StrEnum):
    """What a directive asks for."""

    KEEP = "keep"
    KEEP_ALL = "keep-all"  # keep a whole function or class
    TUNE = "tune"
    BAD = "bad"  # it is malformed


class Directive(NamedTuple):
    """A `# flakyfix:` comment."""

    verb: Verb
    line: int
    first: int  # the lines that it governs
    last: int
    low: Number = 0
    high: Number = 0
    problem: str = ""


@dataclass
class Facts:
    """All that the scanner keeps of one file."""

    scopes: list[Scope] = field(default_factory=list)
    # The dotted origins of each imported name. Relative ones start with dots.
    imports: dict[str, list[str]] = field(default_factory=dict)
    star_imports: list[str] = field(default_factory=list)
    plugins: list[str] = field(default_factory=list)  # from `pytest_plugins`
    directives: list[Directive] = field(default_factory=list)
    error: tuple[int | None, str, str] | None = None  # line, slug, message

    def is_directed(self, first: int, last: int) -> bool:
        """Whether a directive governs any of these lines."""
        return any(
            each.first <= last and first <= each.last for each in self.directives
        )

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "scopes": [_scope_to_json(each) for each in self.scopes]}

    @classmethod
    def from_json(cls, data: dict[str, Any], path: str) -> "Facts":
        facts = cls(**data)
        facts.scopes = [_scope_from_json(each, path) for each in data["scopes"]]
        facts.directives = [
            Directive(Verb(verb), *rest) for verb, *rest in data["directives"]
        ]
        return facts


def _scope_to_json(scope: Scope) -> dict[str, Any]:
    """Empty fields are left out, which is most fields of most scopes."""
    return {key: value for key, value in vars(scope).items() if value or value == 0}


def _scope_from_json(data: dict[str, Any], path: str) -> Scope:
    scope = Scope(**data, path=path)
    scope.kind = ScopeKind(scope.kind)
    scope.calls = list(map(_call, scope.calls))
    scope.loops = [Loop(*row) for row in scope.loops]
    scope.columns = [Column(*row) for row in scope.columns]
    scope.numbers = [(Literal(*row), _slot(slot)) for row, slot in scope.numbers]
    scope.uses = {name: list(map(_slot, rows)) for name, rows in scope.uses.items()}
    return scope


def _call(row: Any) -> Call:
    callee, positionals, keywords, starred, target = row
    return Call(callee, positionals, tuple(keywords), starred, target)


def _slot(row: Any) -> Slot:
    if type(row) is Slot:  # freshly parsed, and never written out
        return row
    role, label, call, position, path, width, flags, holder = row
    return Slot(_ROLES[role], label, call, position, tuple(path), width, flags, holder)


class NumberDecision(NamedTuple):
    """Why a number was or was not taken as a knob."""

    path: str
    line: int
    column: int
    text: str
    value: Number
    taken: bool
    pinned: bool  # by a directive
    reason: str
    candidate: bool = False


class Unpassed(NamedTuple):
    """A keyword that could be added to a call."""

    path: str
    line: int  # of the callee's name
    column: int
    name: str
    default: int
    tests: tuple[str, ...]


def item_name(variable: str, key: str = "") -> str:
    """How `Scope.uses` spells `variable[key]`. No key stands for a computed one."""
    return f"{variable}[{key}]"


def last_part(dotted: str) -> str:
    """`c` for `a.b.c`."""
    return dotted.rpartition(".")[2]


def first_part(dotted: str) -> str:
    """`a` for `a.b.c` and for `a().b`."""
    return dotted.partition(".")[0].removesuffix("()")
