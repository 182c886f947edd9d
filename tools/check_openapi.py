"""Check each request of the bot's tests against GitHub's OpenAPI description.

npm pack @octokit/openapi
python tools/check_openapi.py octokit-openapi-*.tgz
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jsonschema  # type: ignore[import-untyped, unused-ignore]
from projects import REPOSITORY

Json = dict[str, Any]

API_PREFIX = "/api/v3"
TESTS = ["tests/github/test_bot_comment.py", "tests/github/test_bot_pull_request.py"]
# The ".deref" files repeat the others with their references filled in.
_DESCRIPTION_NAME = re.compile(r"package/generated/.*(?<!\.deref)\.json")


class Match(NamedTuple):
    """The operation that a request calls, and the parameters in its path."""

    operation: Json
    path_parameters: dict[str, str]


def recorded_requests() -> list[Json]:
    """Run the bot's tests, and return what they sent to the fake's API."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "requests.jsonl")
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *TESTS],
            cwd=REPOSITORY,
            env={**os.environ, "FLAKYFIX_RECORD_REQUESTS": str(record)},
            check=True,
        )
        requests = [json.loads(line) for line in record.read_text().splitlines()]
    return [request for request in requests if request["path"].startswith(API_PREFIX)]


def descriptions(package: Path) -> Iterator[tuple[str, Json]]:
    """The name and the description of each edition of GitHub."""
    with tarfile.open(package) as archive:
        for member in archive:
            if _DESCRIPTION_NAME.fullmatch(member.name):
                content = archive.extractfile(member)
                assert content is not None
                yield Path(member.name).stem, json.load(content)


def find_operation(description: Json, request: Json) -> Match | None:
    """A fixed segment wins over a parameter, as in /issues/comments/1."""
    path = request["path"].removeprefix(API_PREFIX)
    for template in sorted(description["paths"], key=lambda each: each.count("{")):
        operation = description["paths"][template].get(request["method"].lower())
        parameters = _path_parameters(template, path)
        if operation and parameters is not None:
            return Match(operation, parameters)
    return None


def problems(description: Json, match: Match, request: Json) -> Iterator[str]:
    """All that the description does not allow in `request`."""
    operation, components = match.operation, description["components"]
    if operation.get("deprecated"):
        yield "the operation is deprecated"
    sent = match.path_parameters | request["query"]
    yield from _parameter_problems(components, operation, sent)
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        closed = {"additionalProperties": False, **schema}
        yield from _violations(components, closed, request["body"])
    elif request["body"] is not None:
        yield "the operation takes no body"


def check_edition(name: str, description: Json, requests: list[Json]) -> set[str]:
    """Print the operations that were called, and return the problems."""
    operations, found = set(), set()
    for request in requests:
        place = f"{name}: {request['method']} {request['path']}"
        match = find_operation(description, request)
        if match is None:
            found.add(f"{place}: no such operation")
            continue
        operations.add(match.operation["operationId"])
        for problem in problems(description, match, request):
            found.add(f"{place}: {problem}")
    called = f"{len(operations)} operations: {', '.join(sorted(operations))}"
    print(f"{name}: {len(requests)} requests to {called}")
    return found


def main() -> int:
    """Returns 0 only if there was something to check, and all of it matches."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("package", type=Path, help="the .tgz of @octokit/openapi")
    package = parser.parse_args().package
    requests = recorded_requests()
    by_edition = [
        check_edition(name, description, requests)
        for name, description in descriptions(package)
    ]
    if not by_edition or not requests:
        print("The package holds no description, or no request was recorded.")
        return 1
    found = sorted(problem for edition in by_edition for problem in edition)
    print("\n".join(found) or "All requests match.")
    return int(bool(found))


def _path_parameters(template: str, path: str) -> dict[str, str] | None:
    """None if `path` does not fit `template`."""
    names, segments = template.split("/"), path.split("/")
    if len(names) != len(segments):
        return None
    parameters = {}
    for name, segment in zip(names, segments, strict=True):
        if name.startswith("{"):
            parameters[name.strip("{}")] = segment
        elif name != segment:
            return None
    return parameters


def _parameter_problems(
    components: Json, operation: Json, sent: dict[str, str]
) -> Iterator[str]:
    declared = {}
    for parameter in operation.get("parameters", []):
        if "$ref" in parameter:
            parameter = components["parameters"][parameter["$ref"].rpartition("/")[2]]
        declared[parameter["name"]] = parameter

    for name in sent.keys() - declared.keys():
        yield f"unknown parameter {name}"
    for name, parameter in declared.items():
        if name in sent:
            schema = parameter["schema"]
            yield from _violations(components, schema, _typed(sent[name], schema))
        elif parameter.get("required"):
            yield f"missing parameter {name}"


def _typed(text: str, schema: Json) -> str | int:
    """Every value in a URL is text."""
    if schema.get("type") == "integer" and text.isdecimal():
        return int(text)
    return text


def _violations(components: Json, schema: Json, value: object) -> list[str]:
    validator = jsonschema.Draft4Validator({**schema, "components": components})
    return [error.message for error in validator.iter_errors(value)]


if __name__ == "__main__":
    sys.exit(main())
