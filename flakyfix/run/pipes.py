"""Reads a probe's two output pipes in the background, so that neither fills up."""

import json
import queue
import threading
from collections import deque
from io import BufferedReader
from typing import IO, cast

from flakyfix.probe.protocol import Message

_TAIL_BYTES = 4096  # enough for the end of a traceback
_TAIL_CHUNKS = 16  # a traceback arrives in several writes
_CHUNK_BYTES = 65536  # what a pipe holds on Linux
_TAIL_WAIT_SECONDS = 0.05  # for output that is still in the pipe


def parse_message(line: bytes) -> Message | None:
    """None for a line that is no whole message."""
    if not line.startswith(b'{"pid"'):
        return None
    try:
        message = json.loads(line)
    except ValueError:
        return None
    if b"\\ud" in line:
        message = _without_surrogates(message)
    return cast(Message, message)


def _without_surrogates(value: object) -> object:
    """Lone surrogates, as from `os.fsdecode`, cannot be printed or stored."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    if isinstance(value, dict):
        keys = map(_without_surrogates, value)
        return dict(zip(keys, map(_without_surrogates, value.values()), strict=True))
    return value


def read_messages(stream: IO[bytes]) -> queue.SimpleQueue[Message | None]:
    """Returns a queue that gets each message, and None when the pipe has closed."""
    messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()

    def read() -> None:
        with stream:
            for message in filter(None, map(parse_message, stream)):
                messages.put(message)
        messages.put(None)

    threading.Thread(target=read, daemon=True).start()
    return messages


class OutputTail:
    """Keeps the end of what a test prints, however much that is."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._chunks: deque[bytes] = deque(maxlen=_TAIL_CHUNKS)
        self._reader = threading.Thread(target=self._read, args=[stream], daemon=True)
        self._reader.start()

    def clear(self) -> None:
        self._chunks.clear()

    def text(self) -> str:
        self._reader.join(_TAIL_WAIT_SECONDS)
        tail = b"".join(self._chunks.copy())[-_TAIL_BYTES:]
        return tail.decode(errors="replace").strip()

    def _read(self, stream: BufferedReader) -> None:
        with stream:
            while chunk := stream.read1(_CHUNK_BYTES):
                self._chunks.append(chunk)
