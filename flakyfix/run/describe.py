"""Run by the project's interpreter, with `-c`: prints what is installed, as JSON.

Its syntax suits any Python 3.6 or newer, so that an old one can be told it is too old.
"""

import sys

if __name__ == "__main__" and sys.path[0] == "":
    # The current folder may hold a module that is named like one of those below.
    del sys.path[0]

import hashlib
import json
import os
import platform
import re
from email.parser import HeaderParser
from urllib.parse import unquote, urlparse

_HEADER_CHARACTERS = 2000  # the name and version come first; a long README follows
_INSTALL_FOLDERS = ("site-packages", "dist-packages")


def _installed() -> "tuple[dict[str, str], dict[str, dict[str, object]]]":
    """The version of each distribution, and its other facts."""
    versions: dict[str, str] = {}
    facts: dict[str, dict[str, object]] = {}
    try:
        from importlib.metadata import distributions
    except ImportError:
        return versions, facts
    for found in distributions():
        metadata = found.read_text("METADATA") or found.read_text("PKG-INFO") or ""
        fields = HeaderParser().parsestr(metadata[:_HEADER_CHARACTERS])
        name = str(fields["Name"]).lower().replace("_", "-")
        if name in versions:
            continue  # hidden by one earlier on the path
        versions[name] = str(fields["Version"])
        record = found.read_text("RECORD") or ""
        top_level = set(re.findall(r"^(\w+)[/.]", record, re.MULTILINE))
        top_level.update((found.read_text("top_level.txt") or "").split())
        source, editable = _source(found.read_text("direct_url.json"))
        facts[name] = {
            # RECORD holds a hash of each installed file.
            "files_digest": hashlib.sha256(record.encode()).hexdigest(),
            "top_level": sorted(top_level),
            "source": source,
            "editable": editable,
        }
    return versions, facts


def _source(direct_url: "str | None") -> "tuple[str, bool]":
    """The folder that a distribution came from, and whether it is still used."""
    try:
        origin = json.loads(direct_url or "")
        editable = bool(origin["dir_info"].get("editable"))
        path = unquote(urlparse(origin["url"]).path)
    except (ValueError, LookupError, TypeError, AttributeError):
        return "", False
    if os.name == "nt":
        path = path.lstrip("/")  # from "/C:/folder"
    return os.path.realpath(path), editable


def _mapped() -> "dict[str, str]":
    """Where the finders of setuptools and of the `editables` package send names."""
    mapped: dict[str, str] = {}
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            mapped.update(getattr(module, "MAPPING", {}))
    for finder in sys.meta_path:
        mapped.update(getattr(finder, "_redirections", {}))
    return {str(name): os.path.realpath(path) for name, path in mapped.items()}


def _linked(path: "list[str]") -> "list[str]":
    """What PYTHONPATH, .pth files and egg-links add to the path."""
    standard = os.path.dirname(os.path.realpath(os.__file__))
    linked = []
    for entry in path:
        if entry.endswith(_INSTALL_FOLDERS):
            linked.extend(_egg_links(entry))
        elif not (entry + os.sep).startswith(standard + os.sep):
            linked.append(entry)
    return linked


def _egg_links(folder: str) -> "list[str]":
    targets = []
    for name in os.listdir(folder):
        if name.endswith(".egg-link"):
            with open(os.path.join(folder, name), errors="replace") as link:
                target = os.path.join(folder, link.readline().strip())
            targets.append(os.path.realpath(target))
    return targets


def main() -> None:
    versions, facts = _installed()
    path = [os.path.realpath(entry) for entry in sys.path if os.path.exists(entry)]
    answer = {
        "version": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": versions,
        "distributions": facts,
        "path": path,
        "linked": _linked(path),
        "mapped": _mapped(),
    }
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    main()
