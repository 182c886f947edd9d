"""Puts each renamed or moved test's old code at its new address."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping

from flakyfix.config.pytest_names import PytestNames
from flakyfix.git import transplant
from flakyfix.git.moves import Address, functions_in, parse, tests_in


def place_old_tests(
    before: Mapping[str, bytes | None],
    moved: Mapping[Address, Address],
    names: PytestNames,
) -> tuple[dict[str, bytes | None], set[Address]]:
    """`before` with the `moved` tests at their new addresses, and those that arrived.

    `moved` maps new addresses to old ones. A test that cannot be placed stays where it
    was.
    """
    files = dict(before)
    routes: defaultdict[tuple[str, str], dict[Address, Address]] = defaultdict(dict)
    for new, old in sorted(moved.items()):
        routes[old.path, new.path][new] = old
    # Renaming a class within its file would hide the tests that leave it, so that is
    # done last.
    for old_path, new_path in sorted(routes, key=lambda route: route[0] == route[1]):
        tests = routes[old_path, new_path]
        if old_path == new_path:
            files[new_path] = _renamed(files[old_path] or b"", tests, names)
        else:
            _move(files, old_path, new_path, tests, names)
    return files, tests_in(files, names).keys() & moved.keys()


def _move(
    files: dict[str, bytes | None],
    old_path: str,
    new_path: str,
    tests: Mapping[Address, Address],
    names: PytestNames,
) -> None:
    source = files[old_path] or b""
    staying = tests_in({old_path: source}, names).keys() - set(tests.values())
    leaving = _renamed(
        transplant.without_tests(source, old_path, staying), tests, names
    )
    arriving = functions_in(new_path, parse(leaving))
    if not arriving.keys() >= tests.keys():
        return
    outermost = {(*test.classes, test.name)[0] for test in tests}
    merged = transplant.transplanted(leaving, outermost, files[new_path] or b"")
    if merged is not None:
        files[new_path] = merged
        files[old_path] = transplant.without_tests(source, old_path, [*tests.values()])


def _renamed(
    source: bytes, tests: Mapping[Address, Address], names: PytestNames
) -> bytes:
    """`source` with the new names of the functions, and of whole classes."""
    class_names: defaultdict[str, set[str]] = defaultdict(set)
    for new, old in tests.items():
        if len(new.classes) != len(old.classes):
            continue  # a function became a method, or the reverse
        if old not in functions_in(old.path, parse(source)):
            continue  # its class has left the file
        source = transplant.with_function_renamed(source, old, new.name)
        for old_class, new_class in zip(old.classes, new.classes, strict=True):
            class_names[old_class].add(new_class)
    for old_class, (new_class, *others) in class_names.items():
        moving = {test.name for test in tests if new_class in test.classes}
        present = functions_in("", parse(source))
        is_taken = any(new_class in each.classes for each in present)
        own = {each.name for each in present if old_class in each.classes}
        # A test that stays in the class would lose its address.
        if not (others or is_taken or any(map(names.is_function, own - moving))):
            source = transplant.with_name_replaced(source, old_class, new_class)
    return source


def module_words(paths: Mapping[str, str]) -> set[str]:
    """The parts of the old paths that the new ones lack. `paths` maps new to old."""
    words: set[str] = set()
    for new, old in paths.items():
        old_parts = posixpath.splitext(old)[0].split("/")
        words.update(old_parts[-1:], set(old_parts) - set(new.split("/")))
    return words
