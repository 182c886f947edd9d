"""Gets files' facts: from the cache, else from libcst, in several processes when there is much to parse."""

import contextlib
import gc
import json
import os
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from flakyfix.scan.cache import Cache, key_of
from flakyfix.scan.facts import Facts
from flakyfix.scan.files import Files

_BYTES_PER_PROCESS = (
    400_000  # less than this is parsed sooner than another process imports libcst
)
_MAX_PROCESSES = 4  # each takes about 100 MB


def load(paths: Iterable[str], files: Files, cache: Cache) -> dict[str, Facts]:
    keys = {path: key_of(b"facts", files.read(path)) for path in paths}
    stored = {key: cache.get(key) for key in keys.values()}
    missing = {
        key: files.read(path) for path, key in keys.items() if stored[key] is None
    }
    for key, facts in _parse(missing).items():
        stored[key] = facts
        cache.put(key, facts)
    loaded = {path: Facts.from_json(stored[key], path) for path, key in keys.items()}
    for path in loaded.keys() & files.failures.keys():
        loaded[path].error = (None, *files.failures[path])
    return loaded


def _parse(contents: dict[str, bytes]) -> dict[str, Any]:
    cores = (
        len(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else os.cpu_count() or 1
    )
    helpers = (
        min(
            cores,
            _MAX_PROCESSES,
            sum(map(len, contents.values())) // _BYTES_PER_PROCESS,
        )
        - 1
    )
    queue = deque(sorted(contents.items(), key=lambda item: len(item[1])))
    parsed: dict[str, Any] = {}
    with ThreadPoolExecutor(max(helpers, 1)) as pool:
        for _ in range(helpers):
            pool.submit(_delegate, queue, parsed)
        try:
            for key, data in _drain(queue):
                parsed[key] = _facts(data)
        finally:
            queue.clear()
    # What a helper process lost, as when it could not start, is parsed here.
    return {key: parsed.get(key) or _facts(data) for key, data in contents.items()}


def _drain(queue: deque[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
    with contextlib.suppress(IndexError):
        while True:
            yield queue.pop()


def _facts(data: bytes) -> dict[str, Any]:
    from flakyfix.scan.statements import (
        read_facts,  # importing libcst takes longer than a cached scan
    )

    return read_facts(data).to_json()


def _delegate(queue: deque[tuple[str, bytes]], parsed: dict[str, Any]) -> None:
    # Not multiprocessing, which either forks under our threads or runs the caller's script again.
    # -P keeps the user's folder off sys.path.
    start = "import sys; sys.path.append(sys.argv[1]); from flakyfix.scan.loading import serve; serve()"
    command = [sys.executable, "-P", "-c", start, str(Path(__file__).parents[2])]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as helper:
        assert helper.stdin and helper.stdout
        for key, data in _drain(queue):
            helper.stdin.write(b"%d\n%b" % (len(data), data))
            helper.stdin.flush()
            parsed[key] = json.loads(helper.stdout.readline())


def serve() -> None:
    """The helper process: answers each length and content on stdin with a line of JSON."""
    gc.disable()
    while length := sys.stdin.buffer.readline():
        print(json.dumps(_facts(sys.stdin.buffer.read(int(length)))), flush=True)
