"""Machines with homes and daemons of their own, joined to one hub."""

import os
import tempfile
import time
from contextlib import ExitStack, closing

from harness.box import Box
from watchd.api.operations import OPERATIONS
from watchd.client.connection import Connection
from watchd.settings.paths import Home


class Machine(Box):
    """``call`` goes straight to its daemon, which spares each step a process."""

    def __init__(self, home, name):
        super().__init__(home)
        self.name = name

    def join(self, url, *options):
        return self.json("hub", "join", url, "--name", self.name, "--yes", "--json", *options)

    def call(self, method, /, **params):
        """Straight to this machine's daemon, so that a test sees it if that is lost."""
        caller, request = (
            {"home": str(self.home), "cwd": str(self.cwd)},
            OPERATIONS[method](**params),
        )
        with closing(Connection(Home(self.state))) as connection:
            return connection.call(caller, method, request.as_params())

    def start_daemon(self):
        assert self.run("daemon", "start").returncode == 0

    def sync(self):
        return self.call("hub_sync")

    def named(self, actor):
        return f"{actor.id}@{self.name}"

    def armed(self, *sessions, **request):
        return self.call("arm", sessions=list(sessions), **request)

    def cursor(self, *sessions, **request):
        return self.armed(*sessions, **request)["cursor"]

    def wait(self, cursor, timeout=60, **options):
        options = {"bounded": True} | options
        return self.call("wait", cursor=cursor, deadline=time.time() + timeout, **options)

    def look(self, cursor, **options):
        return self.wait(cursor, 0, **options)

    def collect(self, cursor, count):
        """At least so many events, and the cursor after them."""
        events = []
        while len(events) < count:
            result = self.wait(cursor, full=True)
            assert result["status"] == "event", (result, events)
            events, cursor = events + result["events"], result["cursor"]
        return events, cursor

    def send(self, channel, body, key=None):
        return self.call("signal", channel=channel, body=body, key=key)


class Fleet(ExitStack):
    def __init__(self, postgres):
        super().__init__()
        self.postgres, self.database = postgres, postgres.create()
        self.url = postgres.url(self.database)

    def machine(self, name):
        home = self.enter_context(tempfile.TemporaryDirectory(prefix="ccw-"))
        return self.enter_context(Machine(os.path.realpath(home), name))

    def joined(self, name, *options, port=None):
        machine = self.machine(name)
        machine.join(self.postgres.url(self.database, port=port), *options)
        return machine

    def sql(self, statement, *values):
        return self.postgres.sql(statement, *values, database=self.database)

    def dump(self, *options):
        return self.postgres.run("pg_dump", *options, self.database)
