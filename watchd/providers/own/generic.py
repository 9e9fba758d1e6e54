"""JSON lines with a role and a text, in whichever fields the user names."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Self

import msgspec

from watchd.model import Condition, Message, Outcome, Prompt, ToolResult, parse_time
from watchd.own_agents import OwnAgent
from watchd.providers.base import Provider
from watchd.providers.decoding import Decoder, dig, text_of
from watchd.providers.filed import FiledProvider, leading_records
from watchd.tail.globs import matches, top_of

Record = dict[str, Any]

_decode = msgspec.json.Decoder(Record).decode
_MILLISECONDS_FROM = 1e11
_UNIQUE = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-z]*[0-9])[0-9a-z]{20}")
_SAMPLED_LINES = 200
_NO_END = (
    "this format does not mark a turn's end. Wait for `message` or a phrase, or set end_field and "
    "end_value in config.toml"
)


class GenericDecoder(Decoder[Record]):
    agent: ClassVar[OwnAgent]

    @staticmethod
    def parse(data: bytes) -> Record:
        return _decode(data)

    @classmethod
    def time_of(cls, record: Record) -> float | None:
        value = _field(record, cls.agent.time_field)
        is_fine = isinstance(value, int | float) and value > _MILLISECONDS_FROM
        return parse_time(value / 1000 if is_fine else value)

    def starts_turn(self, record: Record) -> bool:
        return bool(_field(record, self.agent.role_field) == self.agent.user_role)

    def _decode(self, record: Record, at: float | None, part: int, offset: int) -> None:
        agent, here, self.in_head = self.agent, f"@{offset}", False
        role, text = _field(record, agent.role_field), text_of(_field(record, agent.text_field))
        self._learn(cwd=self.details.cwd or _field(record, agent.cwd_field))
        if role == agent.user_role:
            self.turns.start(here, here, at, marked=True)
            self.turns.prompt(Prompt(here, at, text))
        elif role == agent.assistant_role and text.strip():
            turn = self.turns.current or self.turns.start(None, here, at, marked=True)
            self.turns.say(Message(here, at, text, turn.id), final=False)
        elif role == "tool":
            self.turns.result(ToolResult(here, at, text))
        if agent.end_field and _field(record, agent.end_field) == agent.end_value:
            self.turns.end(Outcome.COMPLETED, at)
        elif not agent.end_field and self.turns.current:
            self.turns.current.tentative = True  # Nothing could tell how it ends.


class Generic(FiledProvider):
    """Only ever one file."""

    name = title = "generic"
    agent: ClassVar[OwnAgent]

    @classmethod
    def of_stray_file(cls, path: str) -> tuple[Self, str] | None:
        session_id = _id_of(path, cls.agent)
        return cls(path, session_id), session_id

    def unsupported(self, session_id: str) -> Mapping[Condition, str]:
        ends = (
            () if self.agent.end_field else (Condition.TURN_END, Condition.IDLE, Condition.STALLED)
        )
        return {**super().unsupported(session_id), **dict.fromkeys(ends, _NO_END)}

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        """A field that is named wrongly would otherwise make a wait that never fires."""
        agent, records = self.agent, []
        with suppress(OSError):
            records = leading_records(self.root, _decode, _SAMPLED_LINES)
        roles = agent.user_role, agent.assistant_role
        spoken = [each for each in records if _field(each, agent.role_field) in roles]
        if records and not spoken:
            yield (
                f"none of its first lines has `{roles[0]}` or `{roles[1]}` in "
                f"`{agent.role_field}`, so nothing may fire. Check role_field in config.toml"
            )
        elif spoken and not any(text_of(_field(each, agent.text_field)) for each in spoken):
            yield (
                f"none of its first lines has text in `{agent.text_field}`, so no message may "
                "fire. Check text_field in config.toml"
            )


def kind_for(agent: OwnAgent) -> type[Provider]:
    decoder = type("GenericDecoder", (GenericDecoder,), {"agent": agent})
    return type("Generic", (Generic,), {"agent": agent, "decoder": decoder})


def _field(record: Record, path: str) -> Any:
    return dig(record, *path.split("."))


def _id_of(path: str, agent: OwnAgent) -> str:
    """The file's name, and unless that holds an id, the folders that tell it from its namesakes."""
    stem = os.path.splitext(path.removesuffix(".zst"))[0]
    name = os.path.basename(stem)
    if _UNIQUE.search(name) or not any(matches(each, path) for each in agent.sessions):
        return name
    # Only the first glob counts, so that adding another renames no session.
    top = os.path.commonpath([top_of(agent.sessions[0]), os.path.dirname(path)])
    return os.path.relpath(stem, top).replace("/", "-")
