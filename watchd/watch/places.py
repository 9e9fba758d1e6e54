"""The folders in which one request looks for sessions."""

import os
from typing import NamedTuple

from watchd.errors import CursorInvalid
from watchd.providers.base import Provider
from watchd.providers.roster import KINDS, Roster, Session
from watchd.watch.cursor import SessionTarget, pack_id, token


class Places(NamedTuple):
    """Its methods list folders, so they block."""

    roster: Roster
    #: The caller's own come first.
    providers: list[Provider]
    #: Those that any later request will look in too.
    remembered: list[Provider]

    def find(
        self, session_id: str, as_of: float, provider_name: str | None = None
    ) -> Session | None:
        for provider in self.providers:
            if provider_name in (None, provider.name):
                provider.refresh(as_of, session_id)
                if session_id in provider.files:
                    return Session(provider, session_id)
        return None

    def session_of(self, target: SessionTarget, as_of: float) -> Session:
        """If it is nowhere, the session as it would be in the likeliest folder."""
        if target.provider not in KINDS:
            raise CursorInvalid(
                "This cursor names an agent that only a newer ccwatch knows. Upgrade."
            )
        if target.place:
            place = os.fsdecode(target.place)
            return Session(self.roster.placed(target.provider, place, target.name), target.name)
        likeliest = next(each for each in self.providers if each.name == target.provider)
        return self.find(target.name, as_of, target.provider) or Session(likeliest, target.name)

    def target_of(
        self, session: Session, position: bytes, ended: str | None = None
    ) -> SessionTarget:
        provider = session.provider
        # Without a hint, the cursor would find whichever folder is first to hold that id.
        rivals = [p for p in self.providers if p is not provider and session.id in p.files]
        findable = provider in self.remembered and not rivals
        return SessionTarget(
            provider.name,
            pack_id(session.id),
            position,
            ended=token(ended) if ended else b"",
            place=b"" if findable else os.fsencode(provider.place),
        )
