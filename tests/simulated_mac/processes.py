"""psutil as its macOS build behaves.

- ``create_time()`` goes through psutil's own ``adjust_proc_create_time``. ``kern.boottime`` has
  drifted by the seconds in ``~/boottime-shift``, or by ``USUAL_DRIFT``, since psutil was loaded.
- In a sandbox, processes cannot be listed. Under CURSOR_SANDBOX, which stands for the strictest
  policy, nothing can be learnt of any other process.
"""

import ast
import errno
import os
from pathlib import Path

import psutil

from simulated_mac.system import StandIn, note, started_at

USUAL_DRIFT = 5.0
_BOOT = 1e9
_SANDBOXES = ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CURSOR_SANDBOX", "SANDBOX")
_BOOTED_AT = started_at(0)


def _boot_time():
    try:
        return _BOOT + float(Path("~/boottime-shift").expanduser().read_text())
    except (OSError, ValueError):
        return _BOOT + USUAL_DRIFT


def _adjust(start, loaded={}):  # noqa: B006
    if not loaded:
        tree = ast.parse(Path(psutil.__file__).with_name("_psosx.py").read_text())
        tree.body = [x for x in tree.body if getattr(x, "name", "") == "adjust_proc_create_time"]
        space = {"boot_time": _boot_time, "INIT_BOOT_TIME": _BOOT, "debug": str}
        exec(compile(tree, "_psosx.py", "exec"), space)
        loaded.update(space)
    return loaded["adjust_proc_create_time"](start)


class _Native(psutil._pslinux.Process):
    def create_time(self, monotonic=False):
        start = _BOOTED_AT + super().create_time(monotonic=True)
        return start if monotonic else _adjust(start)

    def open_files(self):
        """They have no mode there."""
        return [psutil._ntuples.popenfile(*x[:2], 0, "r", 0) for x in super().open_files()]


class _Refused:
    def __init__(self, pid):
        self.pid = pid

    def __getattr__(self, name):
        def refuse(*_, **__):
            if not name.startswith("oneshot"):
                raise psutil.AccessDenied(self.pid)

        return refuse


class Process(psutil.Process):
    def _get_ident(self):
        is_refused = os.environ.get("CURSOR_SANDBOX") and self.pid != os.getpid()
        self._proc = (_Refused if is_refused else _Native)(self.pid)
        return super()._get_ident()

    def is_running(self):
        try:
            return self == Process(self.pid)
        except psutil.NoSuchProcess:
            return False

    def children(self, recursive=False):
        pids()
        return [Process(x.pid) for x in psutil.Process(self.pid).children(recursive)]


def pids():
    if any(map(os.environ.get, _SANDBOXES)):
        raise PermissionError(errno.EPERM, "Operation not permitted (originated from sysctl())")
    note("list of processes")
    return psutil.pids()


def process_iter(*args, **options):
    pids()
    return psutil.process_iter(*args, **options)


def mac_psutil():
    return StandIn(psutil, Process=Process, pids=pids, process_iter=process_iter)
