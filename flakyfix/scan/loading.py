"""Gets the facts of files: from the cache, else from libcst.

When there is much to parse, helper processes take a share. multiprocessing cannot start
them, since it either forks under our threads or runs the caller's script again.
"""

import contextlib
import gc
import json
import os
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from flakyfix.scan.cache import Cache, key_of
from flakyfix.scan.facts import Facts
from flakyfix.scan.files import Files

# Less than this is parsed sooner than another process imports libcst.
_BYTES_PER_PROCESS = 400_000
# Each takes about 100 MB.
_MAX_PROCESSES = 4

_START_HELPER = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from flakyfix.scan.loading import serve; serve()"
)

_Queue = deque[tuple[str, bytes]]  # the cache key and content of each file
_Json = dict[str, Any]


def load(paths: Iterable[str], files: Files, cache: Cache) -> dict[str, Facts]:
    keys = {path: key_of(b"facts", files.read(path)) for path in paths}
    stored = {key: cache.get(key) for key in keys.values()}
    missing = {key: files.read(path) for path, key in keys.items() if not stored[key]}
    for key, facts in _parse_all(missing).items():
        stored[key] = facts
        cache.put(key, facts)
    loaded = {path: Facts.from_json(stored[key], path) for path, key in keys.items()}
    for path in loaded.keys() & files.failures.keys():
        loaded[path].error = (None, *files.failures[path])
    return loaded


def serve() -> None:
    """Be a helper: answer each length and content on stdin with a line of JSON."""
    gc.disable()
    for length in sys.stdin.buffer:
        facts = _parse(sys.stdin.buffer.read(int(length)))
        print(json.dumps(facts), flush=True)


def _parse(data: bytes) -> _Json:
    # Importing libcst takes longer than a cached scan.
    from flakyfix.scan.parse.statements import read_facts

    return read_facts(data).to_json()


def _parse_all(contents: Mapping[str, bytes]) -> dict[str, _Json]:
    total_bytes = sum(map(len, contents.values()))
    processes = min(_cores(), _MAX_PROCESSES, total_bytes // _BYTES_PER_PROCESS)
    parsed: dict[str, _Json] = {}
    if processes > 1:
        parsed = _parse_with_helpers(contents, helpers=processes - 1)
    # That includes what a helper has lost, as when it could not start.
    for key in contents.keys() - parsed.keys():
        parsed[key] = _parse(contents[key])
    return parsed


def _parse_with_helpers(
    contents: Mapping[str, bytes], helpers: int
) -> dict[str, _Json]:
    # The largest files are taken first, so that all processes finish together.
    queue = deque(sorted(contents.items(), key=lambda item: len(item[1])))
    parsed: dict[str, _Json] = {}
    with ThreadPoolExecutor(helpers) as threads:
        for _ in range(helpers):
            threads.submit(_feed_helper, queue, parsed)
        try:
            for key, data in _take_from(queue):
                parsed[key] = _parse(data)
        finally:
            queue.clear()  # after Ctrl-C, the helpers must not go on
    return parsed


def _feed_helper(queue: _Queue, parsed: dict[str, _Json]) -> None:
    package_parent = str(Path(__file__).parents[2])
    # -P keeps the user's folder off sys.path.
    command = [sys.executable, "-P", "-c", _START_HELPER, package_parent]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as helper:
        assert helper.stdin and helper.stdout
        for key, data in _take_from(queue):
            helper.stdin.write(b"%d\n%b" % (len(data), data))
            helper.stdin.flush()
            parsed[key] = json.loads(helper.stdout.readline())


def _take_from(queue: _Queue) -> Iterator[tuple[str, bytes]]:
    # Another thread may take the last item between a check and `pop`.
    with contextlib.suppress(IndexError):
        while True:
            yield queue.pop()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
