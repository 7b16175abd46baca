"""The system calls that highbar makes, and everything that differs on Windows."""

from __future__ import annotations

import errno
import functools
import io
import os
import re
import stat
import sys
from collections.abc import Callable
from typing import Any, TextIO


class _RealFunctions:
    """The real functions, kept where a fake file system such as pyfakefs does not replace them.

    A test may fake its own files, but its trace is a real one. Windows has its own `open`,
    `pread` and `write`, below. Slots are used because they are the quickest attributes to call.
    """

    __slots__ = ("close", "exists", "fstat", "lseek", "makedirs", "open", "pread", "read", "write")

    def __init__(self) -> None:
        self.close = os.close
        self.exists = os.path.exists
        self.fstat = os.fstat
        self.lseek = os.lseek
        self.makedirs = os.makedirs
        self.open: Callable[..., int] = os.open
        self.pread: Any = getattr(os, "pread", None)
        self.read = os.read
        self.write: Callable[[int, bytes], int] = os.write


real = _RealFunctions()

#: The flags for appending without waiting on a pipe, and without taking over a terminal.
APPEND: int = os.O_APPEND | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)
#: Linux's flag for reading a file without updating its access time. Only the owner may use it.
NO_ACCESS_TIME: int = getattr(os, "O_NOATIME", 0)


def environment_key(name: str) -> str | bytes:
    """Return a variable's name as `os.environ` stores it."""
    if sys.platform == "win32":
        return name.upper()
    return os.fsencode(name)


def path_from_url_path(url_path: str) -> str:
    """Return the path that the decoded path of a `file:` URL stands for."""
    if sys.platform == "win32" and re.match(r"/[A-Za-z]:", url_path):
        return url_path[1:]  # `/C:/x` is `C:/x`
    return url_path


def open_for_reading(path: str) -> io.BufferedReader:
    """Open a file that others may append to, rename or delete meanwhile."""
    # Not `open`, which a test may have patched. On Windows it would also stop a rotation.
    return io.BufferedReader(io.FileIO(path, opener=real.open))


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
    _unpatched = _RealFunctions()  # a fake file system would replace a plain global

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

    def _write(fd: int, data: bytes) -> int:
        """`os.write`. Wine appends by reading the size and then writing, so writers take turns."""
        mutex = _wine_mutex()
        if mutex is None:
            return _unpatched.write(fd, data)
        try:
            if _kernel32().WaitForSingleObject(mutex, _WINE_WAIT_MS) not in _MUTEX_TAKEN:
                raise TimeoutError("another writer under Wine did not finish its record")
            return _unpatched.write(fd, data)
        finally:
            _kernel32().ReleaseMutex(mutex)  # does nothing unless this thread holds it

    def _open(path: str | bytes, flags: int, mode: int = 0) -> int:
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
        if flags & os.O_WRONLY and stat.S_ISFIFO(real.fstat(fd).st_mode):
            real.close(fd)
            raise OSError("a named pipe is not written to on Windows: a full one would block")
        return fd

    def _pread(fd: int, size: int, offset: int) -> bytes:
        """Unlike `os.pread`, this moves the position. No two threads share a descriptor."""
        real.lseek(fd, offset, os.SEEK_SET)
        return real.read(fd, size)

    def _enable_console_escape_codes(stream: TextIO) -> bool:
        import ctypes

        console = msvcrt.get_osfhandle(stream.fileno())
        mode = ctypes.c_uint32()
        if not _kernel32().GetConsoleMode(console, ctypes.byref(mode)):
            return False  # such as NUL, which also claims to be a terminal
        wanted = mode.value | _ENABLE_VIRTUAL_TERMINAL_PROCESSING
        return bool(_kernel32().SetConsoleMode(console, wanted))

    real.open = _open
    real.pread = _pread
    real.write = _write
