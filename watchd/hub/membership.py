"""Which hub this machine has joined. Nothing here needs the `hub` extra."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from watchd.errors import InvalidArgument, Unavailable
from watchd.settings.paths import Home
from watchd.system import kernel
from watchd.util.stat_key import key_at

#: It begins every message that tells where the database is, or what it said.
HUB_AT = "The hub at "


class HubRefused(Unavailable):
    """Trying again will not help: a person has to put something right."""


class Membership(Struct, frozen=True):
    """The contents of `hub.json`: how to connect, this machine's name, and what it shares."""

    #: libpq's connection parameters, with the password.
    connection: dict[str, str]
    host: str
    #: Random, and so tells this machine from another that wants its name.
    machine: str
    #: Paths and names of the only projects to be sent; empty for all.
    only: tuple[str, ...] = ()
    #: The key of the digests of prose. It is random, and never sent.
    salt: str = ""
    #: It changes at each join, which makes the daemon start sending afresh.
    joining: str = ""
    #: The inode and path of its folder, which tell a copied home. Version 0.1.0 left it empty.
    birthplace: str = ""

    def __repr__(self) -> str:
        return f"<{self.host} in {self.address}>"

    @property
    def address(self) -> str:
        """Without the password."""
        user, host, port, name = map(self.connection.get, ("user", "host", "port", "dbname"))
        server = f"{host or ''}{f':{port}' if port else ''}"
        return f"postgresql://{f'{user}@' if user else ''}{server}/{name or ''}"

    @staticmethod
    def load(home: Home) -> "Membership | None":
        key = key_at(home.hub)
        return _parse(home.hub, key) if key else None

    @staticmethod
    def load_if_sound(home: Home) -> "Membership | None":
        """A damaged file counts as none, so that it stops neither local work nor a new join."""
        with suppress(HubRefused):
            return Membership.load(home)
        return None

    @staticmethod
    def required(home: Home) -> "Membership":
        if membership := Membership.load(home):
            return membership
        raise InvalidArgument(
            "This machine has joined no hub, so it knows no other machine and no `hub:` channel. "
            "Run `ccwatch hub join URL`."
        )

    def is_copy_in(self, home: Home) -> bool:
        """Whether that home was copied or moved. A copy of a whole disk cannot be told."""
        return self.birthplace not in ("", birthplace_of(home))

    def name_lost(self) -> HubRefused:
        return HubRefused(
            f"This machine no longer has the name {self.host} in the hub. "
            "Run `ccwatch hub join URL --name OTHER`."
        )

    def save(self, home: Home) -> None:
        home.create()
        _replace(home.hub, msgspec.json.encode(self), durably=True)


class CheckIns(Struct, frozen=True):
    """How many of this machine's check-ins the hub has stored. If it has fewer, it was restored."""

    identity: str = ""
    host: str = ""
    count: int = 0

    @staticmethod
    def load(home: Home, host: str) -> "CheckIns":
        with suppress(OSError, ValueError):
            known = msgspec.json.decode(home.hub_check_ins.read_bytes(), type=CheckIns)
            if known.host == host:
                return known
        return CheckIns()

    def save(self, home: Home) -> None:
        with suppress(OSError):  # A sandbox may read the hub all the same.
            _replace(home.hub_check_ins, msgspec.json.encode(self), durably=False)


def birthplace_of(home: Home) -> str:
    return f"{os.stat(home.hub.parent).st_ino} {os.path.realpath(home.hub.parent)!a}"


@lru_cache(maxsize=2)
def _parse(path: Path, _version: object) -> Membership:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Membership)
    except (OSError, ValueError):
        raise HubRefused(f"{path} cannot be read. Run `ccwatch hub join URL` again.") from None


def _replace(path: Path, content: bytes, *, durably: bool) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        if durably:
            file.flush()
            kernel.sync(file.fileno())
    draft.replace(path)
