"""Running a command as an agent's sandbox does: offline, and seeing no other process."""

import sys

_SEATBELT = """(version 1) (allow default) (deny network*)
(deny file-write*) (allow file-write* (literal "/dev/null"))
(deny process-info*) (allow process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name "kern.proc.all"))"""

#: What to put before the command. Its program may be missing, or be forbidden to work.
CONFINED: tuple[str, ...]
if sys.platform == "darwin":
    CONFINED = ("sandbox-exec", "-p", _SEATBELT)
else:
    # The agents use bubblewrap, which few machines have on PATH. These are the same namespaces.
    CONFINED = ("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child")
