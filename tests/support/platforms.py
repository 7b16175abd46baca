"""Marks for tests that need what some operating systems or builds of Python lack."""

import os
import signal
import sys
import sysconfig

import pytest

WINDOWS = sys.platform == "win32"
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
#: Whether a new thread starts in its creator's turn, as it does on a free-threaded build.
THREADS_INHERIT = bool(getattr(sys.flags, "thread_inherit_context", False))

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_signals = pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs POSIX signals")
needs_fifo = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX pipes")
needs_limits = pytest.mark.skipif(WINDOWS, reason="needs resource limits")
needs_modes = pytest.mark.skipif(WINDOWS, reason="needs POSIX file modes")
needs_pty = pytest.mark.skipif(WINDOWS, reason="needs a pseudo-terminal")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc or /dev")
windows_only = pytest.mark.skipif(not WINDOWS, reason="needs Windows")
