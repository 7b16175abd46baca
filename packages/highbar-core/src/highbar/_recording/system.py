"""The system calls that recording makes."""

from __future__ import annotations

import os
from types import SimpleNamespace

#: The real functions, kept where a fake file system such as pyfakefs does not replace them.
#: A test may fake its own files, but its trace is a real one.
real = SimpleNamespace(
    close=os.close,
    exists=os.path.exists,
    fstat=os.fstat,
    lseek=os.lseek,
    makedirs=os.makedirs,
    open=os.open,
    pread=getattr(os, "pread", None),
    write=os.write,
)
