"""Finds the lines of test code that name a data file."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase

from flakyfix.edits.data_file import SUFFIXES

Line = tuple[str, int]  # a path and a line number

# A string without spaces, or one word of a longer string such as a command line.
_WORD = re.compile(r"""(?<=["' =])[\w./*{}-]+(?=["' ])""")
_COMPUTED = re.compile(r"\{[^}]*\}")


def naming_lines(
    data: Collection[str], test_code: Collection[str], read: Callable[[str], bytes]
) -> dict[str, list[Line]]:
    """For each of the `data` files, the lines that are likely to have it read."""
    by_name, by_folder = defaultdict(list), defaultdict(list)
    for path in data:
        by_name[posixpath.basename(path)].append(path)
        by_folder[_folder_name(path)].append(path)
    found = defaultdict(list)
    for module in sorted(test_code) if data else ():
        words = list(_words(read(module)))
        folders = {part for _, word in words for part in word.split("/")}
        nearby = [path for name in folders for path in by_folder.get(name, ())]
        for line, word in words:
            name = posixpath.basename(word)
            meant = _likeliest(by_name.get(name, []), word, module)
            for path in meant or (each for each in nearby if _may_name(name, each)):
                found[path].append((module, line))
    return found


def possible_readers(
    path: str, test_code: Collection[str], read: Callable[[str], bytes]
) -> Iterator[Line]:
    """A generous guess, which an observed run then narrows down.

    A line that names a neighbour counts too, since one file may include another.
    """
    for module in test_code:
        for line, word in _words(read(module)):
            is_data_file = word.endswith(posixpath.splitext(path)[1])
            is_folder = _folder_name(path) in filter(None, word.split("/"))
            if is_data_file or is_folder or _may_name(word, path):
                yield module, line


def _words(source: bytes) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(source.splitlines(), 1):
        text = line.decode(errors="replace")
        quotes = [at for at in (text.find('"'), text.find("'")) if at >= 0]
        if quotes:
            yield from ((number, word) for word in _WORD.findall(text, min(quotes)))


def _folder_name(path: str) -> str:
    return posixpath.basename(posixpath.dirname(path))


def _likeliest(namesakes: list[str], word: str, module: str) -> list[str]:
    """Those that have the folders of `word`, and of these the nearest to `module`."""
    parts = word.rpartition("}")[2].split("/")
    ending = "/".join(part for part in parts if part.strip("."))
    fitting = [path for path in namesakes if f"/{path}".endswith(f"/{ending}")]
    nearness = {path: len(posixpath.commonpath([path, module])) for path in fitting}
    return [path for path in fitting if nearness[path] == max(nearness.values())]


def _may_name(word: str, path: str) -> bool:
    """As `small`, `*.yaml` and `{name}.yaml` may name `small.yaml`."""
    name = posixpath.basename(path)
    if word.endswith(SUFFIXES):
        pattern = _COMPUTED.sub("*", word)
        return "*" in pattern and fnmatchcase(name, pattern)
    return word == posixpath.splitext(name)[0]
