"""The sessions that one leads to."""

from typing import Literal, NamedTuple

from ccwatch_cli.display import title_of
from watchd.api.history import SessionInfo, SessionLink

Relation = Literal["parent", "forked from", "subagent"]


class Link(NamedTuple):
    """Another session, and what it is to this one. One that is not known has no title."""

    relation: Relation
    session_id: str
    title: str | None


def related_to(session: SessionInfo) -> list[Link]:
    known: list[tuple[Relation, str | None, SessionLink | None]] = [
        ("parent", session.get("parent_id"), session.get("parent")),
        ("forked from", session.get("forked_from"), session.get("origin")),
    ]
    known += (("subagent", each["session_id"], each) for each in session.get("subagents", ()))
    return [Link(how, name, title_of(link) if link else None) for how, name, link in known if name]
