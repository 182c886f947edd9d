"""A pytest plugin that adds up the CPU time of each test function's cases.

    PYTHONPATH=tools pytest -p function_times --times-to FILE --times-up-to SECONDS

A function that is over the limit, or has a failing case, gets no time.
"""

import json
import signal
import time
from collections import defaultdict
from pathlib import Path

import pytest

seconds: defaultdict[str, float] = defaultdict(float)
dropped: set[str] = set()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--times-to", type=Path)
    parser.addoption("--times-up-to", type=float)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item):
    function = _function(item.nodeid)
    left = item.config.getoption("--times-up-to") - seconds[function]
    signal.signal(signal.SIGPROF, lambda *_: pytest.fail("too slow"))
    signal.setitimer(signal.ITIMER_PROF, max(left, 1))
    start = time.process_time()
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        seconds[function] += time.process_time() - start


def pytest_runtest_setup(item: pytest.Item) -> None:
    if _function(item.nodeid) in dropped:
        pytest.skip("its function is left out")


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        dropped.add(_function(report.nodeid))


def pytest_sessionfinish(session: pytest.Session) -> None:
    kept = {name: time for name, time in seconds.items() if name not in dropped}
    session.config.getoption("--times-to").write_text(json.dumps(kept, indent=1))


def _function(node_id: str) -> str:
    return node_id.partition("[")[0]
