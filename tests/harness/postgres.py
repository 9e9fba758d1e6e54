"""A real PostgreSQL on loopback, in a temporary folder, and a wire to it that can go silent."""

import os
import pwd
import secrets
import selectors
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import pytest

from harness.box import until

PASSWORD = "correct-h0rse"


def _initdb():
    return max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))


def is_installed():
    return _initdb() is not None


def _programs():
    if not is_installed():
        pytest.skip("PostgreSQL is not installed")
    return Path(_initdb()).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres(ExitStack):
    """Each database belongs to the role `ccwatch`, which has a password and no other rights."""

    def __init__(self, **settings):
        super().__init__()
        self.programs, self.port = _programs(), free_port()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ccw-pg-")))
        self.data, self.process = self.folder / "data", None
        self.settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | settings
        self._as_owner = _not_as_root(self.folder)
        self.run("initdb", "-D", self.data, "-U", "admin", "-E", "UTF8", "--locale=C.UTF-8", "-N")
        (self.data / "pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.callback(self.stop)
        self.start()
        self.sql(f"CREATE ROLE ccwatch LOGIN PASSWORD '{PASSWORD}'")

    def run(self, program, *args, **options):
        command = [*self._as_owner, self.programs / program, *map(str, args)]
        env = {"PATH": os.defpath, "PGHOST": "127.0.0.1", "PGPORT": str(self.port)}
        done = subprocess.run(
            command, env=env | {"PGUSER": "admin"}, cwd="/", capture_output=True, **options
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def start(self):
        settings = [f"--{key}={value}" for key, value in self.settings.items()]
        command = [self.programs / "postgres", "-D", self.data, "-p", str(self.port), *settings]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self._as_owner, *command], env={}, cwd="/", stderr=log
            )

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")

        until(answers, "PostgreSQL")

    def stop(self, *, crash=False):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait()

    def sql(self, statement, *values, database="postgres"):
        address = {"host": "127.0.0.1", "port": self.port, "user": "admin", "dbname": database}
        options = "-c search_path=ccwatch"
        with psycopg.connect(**address, autocommit=True, options=options) as connection:
            found = connection.execute(statement, values or None)
            return found.fetchall() if found.description else None

    def own(self, path):
        """Give the server a file that only it may read."""
        os.chown(path, self.folder.stat().st_uid, self.folder.stat().st_gid)
        path.chmod(0o600)

    def copy(self, source, target):
        subprocess.run(["cp", "-a", source, target], check=True)

    def create(self, name=None, options=""):
        name = name or f"hub_{secrets.token_hex(4)}"
        self.sql(f"CREATE DATABASE {name} OWNER ccwatch {options}")
        return name

    def url(self, database, *, port=None, password=PASSWORD):
        return f"postgresql://ccwatch:{password}@127.0.0.1:{port or self.port}/{database}"


def _not_as_root(folder):
    """PostgreSQL refuses to run as root. Returns what to put before its commands."""
    if os.geteuid():
        return []
    nobody = pwd.getpwnam("nobody")
    try:
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    except OSError:  # Root in a user namespace, which has no other user to become.
        return ["unshare", "--user", f"--map-user={nobody.pw_uid}", f"--map-group={nobody.pw_gid}"]
    return ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]


class Wire(ExitStack):
    """Relays TCP to a port. A connection that goes silent stays open, and so for good."""

    def __init__(self, port):
        super().__init__()
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port, self._target = self._listener.getsockname()[1], port
        self._selector = self.enter_context(selectors.DefaultSelector())
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._sockets, self._silenced = [], set()
        self.is_cut = self._is_over = False
        thread = threading.Thread(target=self._relay, daemon=True)
        thread.start()
        self.callback(lambda: [each.close() for each in self._sockets])
        self.callback(thread.join)
        self.callback(setattr, self, "_is_over", True)

    def silence(self):
        """The present connections. New ones work."""
        self._silenced |= set(self._sockets)

    def cut(self):
        """New ones too, until it is mended."""
        self.is_cut = True
        self.silence()

    def mend(self):
        self.is_cut = False

    def _relay(self):
        while not self._is_over:
            for key, _ in self._selector.select(0.05):
                if key.fileobj is self._listener:
                    self._accept()
                elif key.fileobj in self._silenced:
                    self._selector.unregister(key.fileobj)
                else:
                    self._pass_on(key.fileobj, key.data)

    def _accept(self):
        near, _ = self._listener.accept()
        self._sockets.append(near)
        if self.is_cut:
            return
        try:
            far = socket.create_connection(("127.0.0.1", self._target))
        except OSError:
            near.close()
            return
        self._sockets.append(far)
        for one, other in ((near, far), (far, near)):
            one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(one, selectors.EVENT_READ, other)

    def _pass_on(self, source, sink):
        with suppress(OSError):
            if data := source.recv(1 << 16):
                return sink.sendall(data)
        self._selector.unregister(source)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
        return None
