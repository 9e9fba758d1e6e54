"""All that differs between Linux and macOS: processes, locks, sockets' peers, events and syncing.

``interface.py`` says what a system provides, and ``linux`` and ``macos`` each provide it. No other
package tests the platform or reads ``/proc``. A sandbox or a container can hide a process, so
"cannot tell" is an answer of its own, and never means that the process has ended.
"""

import sys

from watchd.system.interface import Kernel

if sys.platform == "darwin":
    from watchd.system.macos import calls
else:
    from watchd.system.linux import calls

kernel: Kernel = calls
