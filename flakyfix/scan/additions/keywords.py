"""Places new keywords in a call, and wraps the call as Black and ruff would."""

import ast
import re
from collections.abc import Mapping
from enum import Enum, auto

from flakyfix.core.sites import Number
from flakyfix.edits.keyword import SEPARATOR, KeywordSite, WrappedKeywordSite
from flakyfix.edits.spelling import spell
from flakyfix.scan import wrapping
from flakyfix.scan.additions.editing import EditedFile, Located, Unclean

# What may stand before a call whose own parentheses a formatter would break.
_SIMPLE_HEAD = re.compile(r"\s*(return |[\w., ]+ = |\w+=|\"\w+\": )?")
# What may stand after it: a comma, or one more call such as `.fit(X, y)`.
_SIMPLE_TAIL = re.compile(r"(?P<call>\.\w+\([^()#]*\))?,?")
# Other knobs on the line may lose this many digits, and so make it fit again.
_LOST_DIGITS = 3


class _Layout(Enum):
    INLINE = auto()  # after the last argument, on its line
    OWN_LINE = auto()  # the call has a line for each argument already
    CONTINUED = auto()  # under the last argument, where no formatter is at work
    INDENTED = auto()  # all the arguments move to one line of their own
    EXPLODED = auto()  # each argument moves to a line of its own


class KeywordPlace:
    """The end of one call's arguments."""

    def __init__(
        self, file: EditedFile, call: ast.Call, defaults: Mapping[str, Number]
    ) -> None:
        """The layout is chosen to suit these `defaults`, alone and together."""
        self._file = file
        self._call = call
        self._arguments: list[Located] = [*call.args, *call.keywords]
        self._arguments.sort(key=file.start)
        self._closing = file.end(call) - len(")")
        self._opening = file.end(call.func)
        if file.text[self._opening] != "(" or self._is_in_string():
            raise Unclean
        self._index = self._end_of_arguments()
        self._line = file.locate(self._index).line
        self._added_width = 0
        self._layout = self._choose_layout(defaults)

    def site(self, name: str, value: Number) -> KeywordSite:
        """Raises `Unclean` if the layout has no room for this keyword."""
        # Edits are written in UTF-8, which the file need not be.
        if not name.isascii() or not self._has_room(self._width({name: value})):
            raise Unclean
        file = self._file
        line, column, _ = file.locate(file.start(self._call))
        index, prefix, suffix = self._insertion()
        text = file.spelled(value)
        place = (file.path, line, column, file.locate(index).offset, text, value)
        if self._layout is _Layout.INLINE:
            return KeywordSite(*place, f"{prefix}{name}=")
        site = WrappedKeywordSite(*place, f"{prefix}{name}=", suffix, self._breaks())
        other = value + 1
        file.check(self._call, site.edits(other), f"{name}={spell(text, value, other)}")
        return site

    def reserve(self, name: str, value: Number) -> None:
        """Count the keyword among those that later ones have to leave room for."""
        width = self._width({name: value})
        self._added_width += width
        if self._layout is _Layout.INLINE:
            self._file.added_width[self._line] += width
        elif self._layout is not _Layout.OWN_LINE:
            self._file.rewrapped.add(self._line)

    def _is_in_string(self) -> bool:
        ancestors = self._file.ancestors(self._call)
        return any(isinstance(node, ast.JoinedStr) for node in ancestors)

    def _end_of_arguments(self) -> int:
        if not self._arguments:
            if self._closing != self._opening + 1:
                raise Unclean
            return self._closing
        end = self._file.end(self._arguments[-1])
        # Parentheses around an argument are not part of it, and a lone generator
        # takes those of the call.
        rest = re.sub("#.*", "", self._file.text[end : self._closing])
        if end > self._closing or ")" in rest:
            raise Unclean
        return end

    def _width(self, defaults: Mapping[str, Number]) -> int:
        spelled = self._file.spelled
        return sum(len(f", {name}={spelled(defaults[name])}") for name in defaults)

    def _choose_layout(self, defaults: Mapping[str, Number]) -> _Layout:
        file = self._file
        after_arguments = file.text[self._index : self._closing]
        if after_arguments.startswith(",") and self._starts_line(self._closing):
            return _Layout.OWN_LINE
        is_one_long_argument = (
            len(self._arguments) == 1
            and self._arguments[0].lineno < self._line
            and self._starts_line(self._closing)
        )
        if not is_one_long_argument and file.has_room(
            self._line, self._width(defaults)
        ):
            return _Layout.INLINE
        is_taken = file.added_width[self._line] or self._line in file.rewrapped
        if is_taken or not self._arguments or "#" in file.line(self._line):
            raise Unclean
        if self._is_indented():
            return _Layout.EXPLODED
        if self._call.lineno == self._call.end_lineno:
            return self._wrapping_layout(defaults)
        if self._is_continued():
            return _Layout.CONTINUED
        raise Unclean

    def _wrapping_layout(self, defaults: Mapping[str, Number]) -> _Layout:
        file = self._file
        head = file.text[file.line_start(self._line) : file.start(self._call)]
        rest = file.text[self._closing + 1 :].partition("\n")[0]
        tail = _SIMPLE_TAIL.fullmatch(rest)
        has_call_before = "(" in file.text[file.start(self._call) : self._opening]
        if tail is None or has_call_before or not _SIMPLE_HEAD.fullmatch(head):
            raise Unclean
        is_whole_statement = self._call.lineno == file.statement_of(self._call).lineno
        if not is_whole_statement and not rest.endswith(","):
            raise Unclean  # the brackets around it would be wrapped anew

        shortest = min(self._width({name: 1}) for name in defaults) - _LOST_DIGITS
        width = wrapping.width(file.line(self._line)) + shortest
        is_too_long = file.is_too_long_for_formatter(width)
        if is_too_long and not tail["call"] and self._body_fits(self._width(defaults)):
            return _Layout.INDENTED
        # A trailing comma keeps the call apart, whatever its length.
        return _Layout.EXPLODED

    def _starts_line(self, index: int) -> bool:
        line_start = self._file.line_start(self._file.locate(index).line)
        return not self._file.text[line_start:index].strip()

    def _is_indented(self) -> bool:
        """Whether all arguments start on one line, and the parentheses are apart."""
        text = self._file.text
        opens_block = text[self._opening + 1] == "\n"
        closes_block = re.fullmatch(r"\n[ \t]*", text[self._index : self._closing])
        lines = {argument.lineno for argument in self._arguments}
        return opens_block and bool(closes_block) and len(lines) == 1

    def _is_continued(self) -> bool:
        """Whether the arguments start after the parenthesis, and wrap under it."""
        starts = [self._file.start(argument) for argument in self._arguments]
        on_last_line = [at for at in starts if at >= self._file.line_start(self._line)]
        is_hanging = starts[0] == self._opening + 1 and self._index == self._closing
        return is_hanging and any(map(self._starts_line, on_last_line))

    def _body_fits(self, added: int) -> bool:
        body = self._file.text[self._opening + 1 : self._closing]
        return self._file.fits(self._inner_indent() + body + " " * added)

    def _has_room(self, width: int) -> bool:
        if self._layout is _Layout.INLINE:
            return self._file.has_room(self._line, width)
        if self._layout is _Layout.INDENTED:
            return self._body_fits(self._added_width + width)
        return self._file.fits(self._inner_indent() + " " * width)

    def _inner_indent(self) -> str:
        """Of the arguments' lines, once the call is wrapped."""
        if self._call.lineno != self._call.end_lineno:
            return self._file.indent(self._arguments[-1].lineno)
        outer = self._file.indent(self._line)
        step = re.search(r":\n([ \t]+)\S", self._file.text)  # of the first block
        return outer + (step[1] if step else " " * 4)

    def _insertion(self) -> tuple[int, str, str]:
        """Where a keyword goes, and what stands before and after it."""
        file = self._file
        newline = file.newline(self._line)
        if not self._arguments:
            return self._index, "", ""
        last = self._arguments[-1]
        is_unpacked = isinstance(last, ast.keyword) and last.arg is None
        if is_unpacked and self._layout is not _Layout.INLINE:
            # People put a keyword before `**kwargs`.
            start = file.start(last)
            if self._layout is _Layout.INDENTED:
                return start, "", SEPARATOR
            if self._layout is _Layout.EXPLODED or self._starts_line(start):
                return start, "", f",{newline}{self._inner_indent()}"
        if self._layout is _Layout.OWN_LINE:
            index = file.line_start(file.locate(self._closing).line)
            return index, self._inner_indent(), f",{newline}"
        if self._layout in (_Layout.INLINE, _Layout.INDENTED):
            return self._index, SEPARATOR, ""
        return self._index, f",{newline}{self._inner_indent()}", ""

    def _breaks(self) -> tuple[tuple[int, str, str], ...]:
        if self._layout not in (_Layout.INDENTED, _Layout.EXPLODED):
            return ()
        file = self._file
        newline = file.newline(self._line)
        inner = newline + self._inner_indent()
        breaks = []
        trailing_comma = ""
        if self._layout is _Layout.EXPLODED:
            trailing_comma = ","
            for argument in self._arguments[1:]:
                index = file.start(argument) - len(SEPARATOR)
                if not file.text.startswith(SEPARATOR, index):
                    raise Unclean
                breaks.append((index, SEPARATOR, f",{inner}"))
        if self._is_indented():
            breaks.append((self._index, newline, trailing_comma + newline))
        else:
            outer = newline + file.indent(self._line)
            breaks.append((self._opening, "(", f"({inner}"))
            breaks.append((self._closing, ")", f"{trailing_comma}{outer})"))
        return tuple((file.locate(at).offset, old, new) for at, old, new in breaks)
