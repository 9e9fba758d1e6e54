"""``pytest --quick``: only the tests that start no process.

No list says which those are. A test is left out at the moment that it, a fixture or the product
tries to start one. So a new test is in the right set with no mark.
"""

import os
import signal
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from harness.box import Box

_TESTS = Path(__file__).parents[1]
_STARTS = {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "subprocess.Popen"}
_REASON = "starts a process"
#: Not even collected. A name that is missing here costs time, and nothing else.
_LEFT_OUT = [
    # Hardly any of these does without a process.
    *"campaign differential hub live mac mcp shell web workers index/semantic".split(),
    # These are long: they go through every recording, generate their input, or draw a screen.
    *"fuzz tui masking/test_rules.py tail/test_model.py install/test_layouts.py".split(),
    *(
        f"index/test_{name}.py"
        for name in ("course", "everything_is_found", "faults", "recordings")
    ),
    *(f"providers/test_{name}.py" for name in ("claude_cases", "conformance", "new_versions")),
    *(f"providers/test_{name}.py" for name in ("lookback", "recordings", "works")),
]


def _folder_in_memory():
    """Where a sync costs nothing. A container's may be too small, or forbid programs."""
    if not os.access(folder := "/dev/shm", os.W_OK):
        return None
    disk = os.statvfs(folder)
    has_room = disk.f_bavail * disk.f_frsize > 1 << 30
    return folder if has_room and not disk.f_flag & os.ST_NOEXEC else None


def _find_libc():
    """The first use of inotify runs `ldconfig`, which would stop the test that came first."""
    if sys.platform == "linux":
        from inotify_simple import INotify

        INotify().close()


class Quick:
    def __init__(self):
        self._is_testing = self._is_in_call = self._has_tried = False
        signal.signal(signal.SIGUSR2, lambda *_: self._is_in_call and pytest.skip(_REASON))
        _find_libc()
        sys.addaudithook(self._refuse_processes)
        tempfile.tempdir = _folder_in_memory()
        Box.end_background = lambda _: None  # No daemon can start, and looking for one is slow.

    def _refuse_processes(self, event, _):
        if event not in _STARTS or not self._is_testing:
            return
        is_first, self._has_tried = not self._has_tried, True
        if threading.current_thread() is threading.main_thread():
            pytest.skip(_REASON)
        if is_first:  # The test may be waiting for this thread, so it is interrupted.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR2)
        raise PermissionError(_REASON)

    def pytest_ignore_collect(self, collection_path):
        return True if any(collection_path == _TESTS / name for name in _LEFT_OUT) else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self):
        self._is_testing, self._has_tried = True, False
        try:
            return (yield)
        finally:
            self._is_testing = False

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self):
        self._is_in_call = True
        try:
            return (yield)
        finally:
            self._is_in_call = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        """A refusal in another thread reaches the test as some other failure, or not at all."""
        report = yield
        if self._has_tried and (report.failed or report.when == "call"):
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, _REASON)
        return report
