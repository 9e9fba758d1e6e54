"""A Mac's ``select``: its ``poll``, and a kqueue that is written from the manual page, kqueue(2).

The kqueue stands on epoll, inotify and pidfds. It has the two filters that ccwatch uses.
"""

import errno
import os
import select
from typing import NamedTuple

from simulated_mac import system

KQ_FILTER_VNODE, KQ_FILTER_PROC = -4, -5
KQ_EV_ADD, KQ_EV_CLEAR = 0x1, 0x20
KQ_NOTE_DELETE, KQ_NOTE_WRITE, KQ_NOTE_EXTEND, KQ_NOTE_ATTRIB = 0x1, 0x2, 0x4, 0x8
KQ_NOTE_RENAME, KQ_NOTE_REVOKE, KQ_NOTE_EXIT = 0x20, 0x40, 0x80000000


class Kevent(NamedTuple):
    ident: int
    filter: int
    flags: int = KQ_EV_ADD
    fflags: int = 0


class Kqueue:
    def __init__(self):
        self._epoll, self._inotify = select.epoll(), None
        #: The registered events: of files by inotify's watch, and of processes by pidfd.
        self._files, self._processes = {}, {}
        #: The notes that have come for each watch, and have yet to be returned.
        self._pending = {}

    @property
    def closed(self):
        return self._epoll.closed

    def fileno(self):
        return self._epoll.fileno()

    def control(self, changes, most, timeout=None):
        for change in changes or ():
            assert change.flags & KQ_EV_ADD
            {KQ_FILTER_VNODE: self._add_file, KQ_FILTER_PROC: self._add_process}[change.filter](
                change
            )
        if not most:
            return []
        ready = [each for each, _ in self._epoll.poll(timeout)]
        events = [self._processes[each] for each in ready if each in self._processes]
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if (asked := self._files.get(event.wd)) and (notes := _notes_of(event, asked)):
                self._pending[event.wd] = self._pending.get(event.wd, 0) | notes
        for watch in list(self._pending)[: most - len(events)]:
            events.append(self._files[watch]._replace(fflags=self._pending.pop(watch)))
        return events

    def _add_file(self, change):
        from inotify_simple import INotify, flags

        assert change.flags & KQ_EV_CLEAR, "Without EV_CLEAR the event would repeat for ever"
        if self._inotify is None:
            self._inotify = INotify(nonblocking=True)
            self._epoll.register(self._inotify.fileno(), select.EPOLLIN)
            system.on_close.add(self._forget)
        path = f"/proc/self/fd/{change.ident}"
        mask = flags.ATTRIB | flags.MOVE_SELF
        entries = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        mask |= entries if os.path.isdir(path) else flags.MODIFY
        self._files[self._inotify.add_watch(path, mask)] = change
        system.note(f"EVFILT_VNODE {os.readlink(path)}")

    def _add_process(self, change):
        assert change.fflags == KQ_NOTE_EXIT
        descriptor = os.pidfd_open(change.ident)
        if select.select([descriptor], [], [], 0)[0]:  # A zombie cannot be watched.
            os.close(descriptor)
            raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
        self._processes[descriptor] = change
        self._epoll.register(descriptor, select.EPOLLIN)
        system.note(f"EVFILT_PROC {change.ident}")

    def _forget(self, descriptor):
        """To close a descriptor removes the events that refer to it."""
        for watch in [key for key, each in list(self._files.items()) if each.ident == descriptor]:
            del self._files[watch]
            self._pending.pop(watch, None)
            self._inotify.rm_watch(watch)

    def close(self):
        system.on_close.discard(self._forget)
        while self._processes:
            os.close(self._processes.popitem()[0])
        if self._inotify:
            self._inotify.close()
        self._epoll.close()


def _notes_of(event, asked):
    from inotify_simple import flags

    if event.mask & flags.MOVE_SELF:
        notes = KQ_NOTE_RENAME
    elif not event.mask & flags.ATTRIB:
        notes = KQ_NOTE_WRITE
    elif event.name:  # A folder hears nothing of what happens to its files.
        notes = 0
    else:
        notes = KQ_NOTE_ATTRIB if os.fstat(asked.ident).st_nlink else KQ_NOTE_DELETE
    return notes & asked.fflags


class Poll:
    """It is built on kqueue there, so a mask of 0 registers nothing, not even for a hang-up."""

    def __init__(self):
        self._real = select.poll()
        self.poll = self._real.poll

    def register(self, file, mask=select.POLLIN | select.POLLPRI | select.POLLOUT):
        if mask:
            self._real.register(file, mask)


def mac_select():
    constants = {name: value for name, value in globals().items() if name.startswith("KQ_")}
    return system.StandIn(
        select, ("epoll", "EPOLL"), poll=Poll, kqueue=Kqueue, kevent=Kevent, **constants
    )
