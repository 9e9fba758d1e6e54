"""Hard conditions to run ``ccwatch`` under."""

import ctypes
import os
import sys
from contextlib import closing, contextmanager

import apsw
import pytest

from watchd.system import kernel

NEEDS_LINUX = "needs Linux's /proc or kernel"
linux_only = pytest.mark.skipif(kernel.PLATFORM != "linux", reason=NEEDS_LINUX)

NO_DAEMON = {"CCWATCH_NO_DAEMON": "1"}

_DROP_CAPABILITY = 24
_OVERRIDE_PERMISSIONS, _READ_ANYTHING = 1, 2
_LIBC = ctypes.CDLL(None)


def obey_permissions():
    """A ``preexec_fn`` after which permissions bind root too."""
    if os.geteuid() == 0:
        for capability in (_OVERRIDE_PERMISSIONS, _READ_ANYTHING):
            assert _LIBC.prctl(_DROP_CAPABILITY, capability, 0, 0, 0) == 0


@contextmanager
def forbidden(paths, bits=0o222):
    """Take permission bits away, for commands that ``obey_permissions``."""
    modes = {path: path.stat().st_mode for path in paths}
    for path, mode in modes.items():
        path.chmod(mode & ~bits)
    try:
        yield
    finally:
        for path, mode in modes.items():
            if path.exists():
                path.chmod(mode)


def altered(constants):
    """A ``program`` that is ccwatch with other constants: another version, or less patience."""
    lines = []
    for name, value in constants.items():
        lines += [f"import {name.rpartition('.')[0]}", name, f"{name} = {value!r}"]
    return (
        sys.executable,
        "-P",
        "-c",
        "\n".join([*lines, "from ccwatch_cli.main import main", "main()"]),
    )


def widen(database, also=""):
    """As a later version's migration might: every table gets another column."""
    tables = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    with closing(apsw.Connection(str(database))) as db:
        for (table,) in db.execute(tables).fetchall():
            db.execute(f"ALTER TABLE {table} ADD COLUMN novelty TEXT")
        db.execute(also)
