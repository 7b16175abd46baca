"""Marks for tests that need what some operating systems lack."""

import os
import signal
import sys

import pytest

WINDOWS = sys.platform == "win32"

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_signals = pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs POSIX signals")
needs_fifo = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX pipes")
needs_limits = pytest.mark.skipif(WINDOWS, reason="needs resource limits")
needs_modes = pytest.mark.skipif(WINDOWS, reason="needs POSIX file modes")
needs_pty = pytest.mark.skipif(WINDOWS, reason="needs a pseudo-terminal")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc or /dev")
windows_only = pytest.mark.skipif(not WINDOWS, reason="needs Windows")
