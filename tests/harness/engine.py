"""The service in this process, for tests that make too many calls to start a command for each."""

import time
from contextlib import ExitStack

# A module that is first imported while a test patches a constant would keep the patched value.
import watchd.service.service  # noqa: F401
from watchd.api.operations import OPERATIONS
from watchd.client.clients import Client
from watchd.settings.paths import Home


class Engine:
    def __init__(self, box):
        self._home = Home(box.state)
        self.caller = {"home": str(box.home), "cwd": str(box.cwd)}
        self._stack = box.enter_context(ExitStack())
        self.restart()

    def restart(self):
        """Forget everything that is not on disk."""
        self._stack.close()
        self.client = self._stack.enter_context(Client(self._home, self.caller, in_process=True))
        self.local = self.client.engine()

    def call(self, method, /, env=None, **params):
        return self.client.call(
            OPERATIONS[method](**params), caller=self.caller | {"env": env or {}}
        )

    def armed(self, *sessions, env=None, **request):
        return self.call("arm", env, sessions=list(sessions), **request)

    def arm(self, *sessions, **request):
        return self.armed(*sessions, **request)["cursor"]

    def wait(self, cursor, timeout=30, **options):
        options = {"bounded": True, "paged": True} | options
        return self.call("wait", cursor=cursor, deadline=time.time() + timeout, **options)

    def look(self, cursor, **options):
        return self.wait(cursor, 0, **options)

    def drain(self, cursor):
        """Every event that is there, and the first result that has none."""
        events = []
        while (result := self.look(cursor, full=True))["status"] == "event":
            events += result["events"]
            cursor = result["cursor"]
        return events, result
