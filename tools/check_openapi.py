"""Check every request that the bot makes in its tests against GitHub's OpenAPI description.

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

import jsonschema
from projects import REPOSITORY

API_PREFIX = "/api/v3"
TESTS = ["tests/test_bot_comment.py", "tests/test_bot_pull_request.py"]


def recorded_requests() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "requests.jsonl")
        environment = {**os.environ, "FLAKYFIX_RECORD_REQUESTS": str(record)}
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *TESTS],
            cwd=REPOSITORY,
            env=environment,
            check=True,
        )
        requests = [json.loads(line) for line in record.read_text().splitlines()]
    return [request for request in requests if request["path"].startswith(API_PREFIX)]


def descriptions(package: Path) -> Iterator[tuple[str, dict]]:
    with tarfile.open(package) as archive:
        for member in archive:
            if re.fullmatch(r"package/generated/.*(?<!\.deref)\.json", member.name):
                yield Path(member.name).stem, json.load(archive.extractfile(member))


def find_operation(
    description: dict, request: dict
) -> tuple[dict, dict[str, str]] | None:
    """The operation and its path parameters. A fixed segment wins over a parameter, as in /issues/comments/1."""
    segments = request["path"].removeprefix(API_PREFIX).split("/")
    for template in sorted(
        description["paths"], key=lambda template: template.count("{")
    ):
        names = template.split("/")
        if len(names) == len(segments):
            pairs = list(zip(names, segments, strict=True))
            operation = description["paths"][template].get(request["method"].lower())
            if operation and all(
                name == value or name.startswith("{") for name, value in pairs
            ):
                return operation, {
                    name.strip("{}"): value
                    for name, value in pairs
                    if name.startswith("{")
                }
    return None


def problems(
    description: dict, operation: dict, parameters: dict[str, str], body: dict | None
) -> Iterator[str]:
    components = description["components"]

    def violations(value: object, schema: dict) -> list[str]:
        validator = jsonschema.Draft4Validator({**schema, "components": components})
        return [error.message for error in validator.iter_errors(value)]

    if operation.get("deprecated"):
        yield "the operation is deprecated"
    declared = [
        components["parameters"][each["$ref"].rpartition("/")[2]]
        if "$ref" in each
        else each
        for each in operation.get("parameters", [])
    ]
    yield from (
        f"unknown parameter {name}"
        for name in parameters.keys() - {each["name"] for each in declared}
    )
    for each in declared:
        if (value := parameters.get(each["name"])) is not None:
            whole = each["schema"].get("type") == "integer" and value.isdecimal()
            yield from violations(int(value) if whole else value, each["schema"])
        elif each.get("required"):
            yield f"missing parameter {each['name']}"
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        yield from violations(body, {"additionalProperties": False, **schema})
    elif body is not None:
        yield "the operation takes no body"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("package", type=Path, help="the .tgz of @octokit/openapi")
    package = parser.parse_args().package
    requests = recorded_requests()
    faults, checked = set(), 0
    for name, description in descriptions(package):
        operations = set()
        for request in requests:
            if found := find_operation(description, request):
                operations.add(found[0]["operationId"])
                wrong = list(
                    problems(
                        description,
                        found[0],
                        found[1] | request["query"],
                        request["body"],
                    )
                )
            else:
                wrong = ["no such operation"]
            faults.update(
                f"{name}: {request['method']} {request['path']}: {problem}"
                for problem in wrong
            )
            checked += 1
        print(
            f"{name}: {len(requests)} requests to {len(operations)} operations: {', '.join(sorted(operations))}"
        )
    print(
        "\n".join(sorted(faults))
        or ("All requests match." if checked else "The package holds no description.")
    )
    return int(bool(faults) or not checked)


if __name__ == "__main__":
    sys.exit(main())
