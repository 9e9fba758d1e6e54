"""A Mac's files, locks and sockets. Each constant has the value that it has there."""

import errno
import io
import os
import sys
import time
from types import ModuleType

O_EVTONLY = 0x8000
F_GETLK, F_GETPATH, F_FULLFSYNC = 7, 50, 51
F_RDLCK, F_UNLCK, F_WRLCK = 1, 2, 3
_LOCAL_PEERPID = (0, 2)
_ADDRESS_BYTES = 103


class StandIn(ModuleType):
    """The real module, with some names replaced, and without those that start with ``lacks``."""

    def __init__(self, real, lacks=(), **replaced):
        super().__init__(real.__name__)
        vars(self).update(replaced, _real=real, _lacks=lacks)

    def __getattr__(self, name):
        if name.startswith(self._lacks):
            raise AttributeError(f"{self.__name__} has no {name} on macOS")
        return getattr(self._real, name)


def note(what):
    """Adds a line to ``~/mac-calls``, if a test has made that file."""
    if os.path.exists(path := os.path.expanduser("~/mac-calls")):
        with open(path, "a") as calls:
            calls.write(f"{what}\n")


def started_at(ticks):
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def _refuse_proc(path):
    if isinstance(path, str | os.PathLike) and f"{path}/".startswith("/proc/"):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _without_proc(call):
    def guarded(path=".", *args, **options):
        _refuse_proc(path)
        return call(path, *args, **options)

    return guarded


def mac_open(path, mode="r", *args, **options):
    """The real agents run on Linux, so what they say of their processes is put as on a Mac."""
    _refuse_proc(path)
    file = open(path, mode, *args, **options)  # noqa: SIM115
    is_record = isinstance(path, str) and path.endswith(".json") and mode == "rb"
    if not (is_record and ("/sessions/" in path or "/presence/" in path)):
        return file
    content = file.read()
    if (translated := _as_on_a_mac(content)) is None:
        file.seek(0)
        return file
    file.close()
    return io.BytesIO(translated)


def _as_on_a_mac(content):
    import json

    try:
        record = json.loads(content)
        is_from_linux = str(record.get("pidDomain")).startswith("linux")
        if is_from_linux and record["pidDomain"] != "linux::pid:[1]":  # Tests mean "elsewhere".
            start = time.asctime(time.gmtime(started_at(int(record["procStart"]))))
            return json.dumps(record | {"pidDomain": "darwin", "procStart": start}).encode()
        del record["start_ticks"], record["pid_namespace"]
        return json.dumps(record).encode()
    except (ValueError, KeyError, AttributeError):
        return None


def mac_sys():
    return StandIn(sys, platform="darwin")


def mac_os():
    reading = ("stat", "lstat", "listdir", "scandir", "readlink")
    guarded = {name: _without_proc(getattr(os, name)) for name in reading}
    lacks = ("pidfd_", "O_PATH", "O_TMPFILE", "sched_getaffinity", "fdatasync", "pipe2", "memfd_")
    return StandIn(os, lacks, O_EVTONLY=O_EVTONLY, open=_open, close=_close, **guarded)


#: What each fake kqueue does when a descriptor is closed.
on_close = set()


def _close(descriptor):
    for forget in tuple(on_close):
        forget(descriptor)
    os.close(descriptor)


def _open(path, flags, *args, **options):
    """Only a file that is opened for its events or its name is found in another spelling."""
    _refuse_proc(path)
    if flags & O_EVTONLY:
        path, flags = _as_spelt_on_disk(os.path.abspath(path)), flags & ~O_EVTONLY
    return os.open(path, flags, *args, **options)


def _as_spelt_on_disk(path):
    from unicodedata import normalize

    if os.path.lexists(path):
        return path
    folder, name = os.path.split(path)
    folder, wanted = _as_spelt_on_disk(folder), normalize("NFD", name).casefold()
    alike = (each for each in os.listdir(folder) if normalize("NFD", each).casefold() == wanted)
    return os.path.join(folder, next(alike, name))


def mac_fcntl():
    import fcntl

    constants = {name: value for name, value in globals().items() if name.startswith("F_")}
    return StandIn(fcntl, ("F_SETLEASE", "F_SETSIG", "F_OFD_"), fcntl=_fcntl, **constants)


def _fcntl(descriptor, command, argument=0):
    import struct

    path = os.readlink(f"/proc/self/fd/{descriptor}")
    if command == F_FULLFSYNC:
        note(f"F_FULLFSYNC {path}")
        return os.fsync(descriptor)
    if command == F_GETPATH:
        return os.fsencode(path).ljust(len(argument), b"\0")
    assert command == F_GETLK, command
    with open("/proc/locks") as table:
        inode = f":{os.fstat(descriptor).st_ino} "
        is_locked = any(inode in line and "WRITE" in line for line in table)
    # The holder of an flock is given as -1.
    return struct.pack("qqihh", 0, 0, -1, F_WRLCK if is_locked else F_UNLCK, 0)


def mac_socket():
    import socket

    def check(address):
        _refuse_proc(address)
        if isinstance(address, str) and len(os.fsencode(address)) > _ADDRESS_BYTES:
            raise OSError("AF_UNIX path too long")
        return address

    def getsockopt(self, *option):
        if option != _LOCAL_PEERPID:
            return real_getsockopt(self, *option)
        return real_getsockopt(self, socket.SOL_SOCKET, socket.SO_PEERCRED)

    class Socket(socket.socket):
        def bind(self, address):
            super().bind(check(address))

        def connect(self, address):
            super().connect(check(address))

    # The daemon's connections are made by anyio, with the real class.
    real_getsockopt, socket.socket.getsockopt = socket.socket.getsockopt, getsockopt
    return StandIn(socket, ("SO_PEERCRED", "SO_PASSCRED"), socket=Socket)
