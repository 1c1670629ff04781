"""A short cut for paths with no link in them, where the kernel can vouch for that in one call."""

import ctypes
import os
import struct
import sys

from tracefence.guard.walk import CAUTIOUS

_OPENAT2, _AT_FDCWD, _RESOLVE_NO_SYMLINKS = 437, -100, 0x04

if sys.platform == "linux":
    _syscall = ctypes.CDLL(None).syscall
    _ENCODING = sys.getfilesystemencoding()
    _HOW = struct.pack("QQQ", CAUTIOUS | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    _HOW_SIZE = ctypes.c_size_t(len(_HOW))

    def open_through_no_link(path: str) -> int:
        """A descriptor for reading, or -1 for any failure, a kernel that lacks the call included."""
        try:
            fd: int = _syscall(_OPENAT2, _AT_FDCWD, path.encode(_ENCODING), _HOW, _HOW_SIZE)
        except UnicodeError:
            return -1
        return fd

else:

    def open_through_no_link(path: str) -> int:
        return -1
