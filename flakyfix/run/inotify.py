"""Learns from Linux which paths were written, so that a tree need not be walked."""

import ctypes
import os
import struct
import sys
import weakref
from collections.abc import Iterator

# From <sys/inotify.h>.
_MODIFY = 0x2
_ATTRIB = 0x4
_CLOSE_WRITE = 0x8  # the only trace of a write through a memory map
_MOVED_FROM = 0x40
_MOVED_TO = 0x80
_CREATE = 0x100
_DELETE = 0x200
_DELETE_SELF = 0x400
_MOVE_SELF = 0x800
_QUEUE_OVERFLOW = 0x4000
_WATCH_ENDED = 0x8000
_DONT_FOLLOW = 0x2000000
_CONTENT_EVENTS = _MODIFY | _ATTRIB | _CLOSE_WRITE
_NAME_EVENTS = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _DELETE_SELF | _MOVE_SELF
_HEADER = struct.Struct("iIII")  # watch, mask, cookie, length of the name
_READ_BYTES = 2**16  # any size that holds one event with the longest name will do


class Watcher:
    """Watches single folders. Where it cannot, it says that anything may have changed.

    That is so on other systems, and when the user's limits for inotify are reached.
    """

    def __init__(self) -> None:
        self._folders: dict[int, str] = {}
        self._working = False
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            self._working = self._descriptor >= 0
        if self._working:
            self._close = weakref.finalize(self, os.close, self._descriptor)

    def watch(self, folder: str) -> None:
        """Report changes to a folder and to its direct entries from now on."""
        if not self._working:
            return
        mask = _CONTENT_EVENTS | _NAME_EVENTS | _DONT_FOLLOW
        path = os.fsencode(folder)
        watch = self._libc.inotify_add_watch(self._descriptor, path, mask)
        if watch >= 0:
            self._folders[watch] = folder
        elif os.access(folder, os.R_OK):
            # Out of watches. Other programs of the user's need them too.
            self._working = False
            self._close()

    def changed(self) -> set[str] | None:
        """The paths touched since the last call; None if they are not known."""
        if not self._working:
            return None
        paths = set()
        overflowed = False
        for watch, mask, name in self._events():
            if mask & _QUEUE_OVERFLOW:
                overflowed = True
            elif mask & _WATCH_ENDED:
                self._folders.pop(watch, None)
            elif watch in self._folders:
                paths.add(os.path.normpath(os.path.join(self._folders[watch], name)))
        return None if overflowed else paths

    def _events(self) -> Iterator[tuple[int, int, str]]:
        while True:
            try:
                data = os.read(self._descriptor, _READ_BYTES)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size
                name = data[offset : offset + length].rstrip(b"\0")
                offset += length
                yield watch, mask, os.fsdecode(name)
