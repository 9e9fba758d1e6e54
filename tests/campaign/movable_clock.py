"""Loaded by every Python process of the campaign's installation, to move its wall clock.

libfaketime needs variables that the daemon does not inherit, and a free descriptor to look again.
"""

import mmap
import os
import sys
import time

with open(os.path.join(sys.prefix, "clock"), "rb") as _file:
    _offset = memoryview(mmap.mmap(_file.fileno(), 0, access=mmap.ACCESS_READ)).cast("d")
_true_time = time.time
time.time = lambda: _true_time() + _offset[0]
