"""Standard output and appending to a file, both of which need extra work on Windows.

The functions for standard output serve the command line on every system. Recording loads this
module only on Windows, and `destination` deals with its variables and URLs.
"""

from __future__ import annotations

import errno
import functools
import io
import os
import stat
import sys
from types import SimpleNamespace
from typing import Any, TextIO


def is_closed_pipe(error: OSError) -> bool:
    """Return whether writing to standard output failed because its reader has gone."""
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        return error.filename is None  # with a name, it is about a file that could not be opened
    return isinstance(error, BrokenPipeError)


def prefer_utf8(stream: io.TextIOWrapper) -> None:
    """On Windows a pipe or a file gets an old code page, which lacks most characters."""
    if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING"):
        stream.reconfigure(encoding="utf-8")


def enable_escape_codes(stream: TextIO) -> bool:
    """Return whether this is a terminal that obeys ANSI codes. Windows has to be asked to."""
    if not stream.isatty():
        return False
    if sys.platform == "win32":
        return _enable_console_escape_codes(stream)
    return True


if sys.platform == "win32":
    import msvcrt

    _GENERIC_READ = 0x80000000
    _FILE_APPEND_DATA = 0x4
    _FILE_READ_ATTRIBUTES = 0x80
    _SHARE_READ_WRITE_DELETE = 0x7
    _OPEN_EXISTING = 3
    _OPEN_ALWAYS = 4
    _FILE_ATTRIBUTE_NORMAL = 0x80
    _INVALID_HANDLE = -1
    _ENABLE_VIRTUAL_TERMINAL_PROCESSING = 0x4
    _MUTEX_TAKEN = (0x0, 0x80)  # the second if its last holder died
    _WINE_WAIT_MS = 2000
    # A fake file system would replace a plain global.
    _unpatched = SimpleNamespace(
        close=os.close, fstat=os.fstat, lseek=os.lseek, read=os.read, write=os.write
    )

    @functools.cache
    def _kernel32() -> Any:
        import ctypes  # slow to import, and not needed while tracing is off

        handle, number, pointer = ctypes.c_ssize_t, ctypes.c_uint32, ctypes.c_void_p
        # Not `ctypes.windll.kernel32`, whose argument types the host shares.
        dll = ctypes.WinDLL("kernel32", use_last_error=True)
        dll.CreateFileW.argtypes = ctypes.c_wchar_p, number, number, pointer, number, number, handle
        dll.CreateFileW.restype = handle
        dll.CloseHandle.argtypes = (handle,)
        dll.GetConsoleMode.argtypes = handle, pointer
        dll.SetConsoleMode.argtypes = handle, number
        dll.CreateMutexW.argtypes = pointer, number, ctypes.c_wchar_p
        dll.CreateMutexW.restype = handle
        dll.WaitForSingleObject.argtypes = handle, number
        dll.ReleaseMutex.argtypes = (handle,)
        return dll

    @functools.cache
    def _wine_mutex() -> int | None:
        """Return the mutex that all writers under Wine share, or None on Windows itself."""
        import ctypes

        if not hasattr(ctypes.WinDLL("ntdll"), "wine_get_version"):
            return None
        return int(_kernel32().CreateMutexW(None, False, "highbar-append"))

    def write(fd: int, data: bytes) -> int:
        """`os.write`. Wine appends by reading the size and then writing, so writers take turns."""
        mutex = _wine_mutex()
        if mutex is None:
            return int(_unpatched.write(fd, data))
        try:
            if _kernel32().WaitForSingleObject(mutex, _WINE_WAIT_MS) not in _MUTEX_TAKEN:
                raise TimeoutError("another writer under Wine did not finish its record")
            return int(_unpatched.write(fd, data))
        finally:
            _kernel32().ReleaseMutex(mutex)  # does nothing unless this thread holds it

    def open_file(path: str | bytes, flags: int, mode: int = 0) -> int:
        """`os.open` to read or append, in binary mode, and with the guarantees of POSIX.

        With `os.open`, an append is a seek and then a write, so two writers overwrite each other.
        A handle that may only append writes at the end in one step. `mode` has no meaning here:
        a new file gets the permissions of its folder.
        """
        import ctypes

        name = os.fsdecode(path)
        if "\0" in name:  # Windows would open the name that ends there
            raise ValueError("embedded null character in path")
        access = _FILE_READ_ATTRIBUTES
        if not flags & os.O_WRONLY:
            access |= _GENERIC_READ
        if flags & os.O_APPEND:
            access |= _FILE_APPEND_DATA
        creation = _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
        handle = _kernel32().CreateFileW(
            name, access, _SHARE_READ_WRITE_DELETE, None, creation, _FILE_ATTRIBUTE_NORMAL, 0
        )
        if handle == _INVALID_HANDLE:
            code = ctypes.get_last_error()
            raise OSError(None, ctypes.FormatError(code), name, code)
        try:
            fd = msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
        except OSError:
            _kernel32().CloseHandle(handle)
            raise
        if flags & os.O_WRONLY and stat.S_ISFIFO(_unpatched.fstat(fd).st_mode):
            _unpatched.close(fd)
            raise OSError("a named pipe is not written to on Windows: a full one would block")
        return fd

    def pread(fd: int, size: int, offset: int) -> bytes:
        """Unlike `os.pread`, this moves the position. No two threads share a descriptor."""
        _unpatched.lseek(fd, offset, os.SEEK_SET)
        return bytes(_unpatched.read(fd, size))

    def _enable_console_escape_codes(stream: TextIO) -> bool:
        import ctypes

        console = msvcrt.get_osfhandle(stream.fileno())
        mode = ctypes.c_uint32()
        if not _kernel32().GetConsoleMode(console, ctypes.byref(mode)):
            return False  # such as NUL, which also claims to be a terminal
        wanted = mode.value | _ENABLE_VIRTUAL_TERMINAL_PROCESSING
        return bool(_kernel32().SetConsoleMode(console, wanted))
