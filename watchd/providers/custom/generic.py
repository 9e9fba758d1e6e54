"""JSON lines with a role and a text, in whichever fields the user names."""

import glob
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, islice, pairwise
from typing import Any, ClassVar

from watchd.model import Condition, Message, Outcome, Prompt, ToolResult
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import ObjectDecoder, dig, parse_object, text_of
from watchd.providers.kit.file_provider import FileProvider, leading_records
from watchd.providers.parts.waiting import Waiting
from watchd.settings.custom_agents import CustomAgent
from watchd.tail.blobs import COMPRESSED_SUFFIX
from watchd.tail.globs import matches, top_of
from watchd.util.digest import digest
from watchd.util.times import parse_milliseconds, parse_time
from watchd.util.wire import Json

_MILLISECONDS_FROM = 1e11
_UNIQUE = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-z]*[0-9])[0-9a-z]{20}")
_SAMPLED_LINES = 2000
_SAMPLED_FILES = 20
_TELLING_TURNS = 2  # One may have been interrupted.
_NEED_ENDS = (Condition.TURN_END, Condition.IDLE, Condition.STALLED, Condition.DONE)
_NO_END = (
    "this format does not mark a turn's end. Wait for `message` or a phrase, or set end_field and "
    "end_value in config.toml"
)


class GenericDecoder(ObjectDecoder):
    """Reads the fields that ``agent`` names. ``kind_for`` makes a subclass for each agent."""

    agent: ClassVar[CustomAgent]

    @classmethod
    def time_of(cls, record: Json) -> float | None:
        value = _field(record, cls.agent.time_field)
        is_fine = isinstance(value, int | float) and value > _MILLISECONDS_FROM
        return parse_milliseconds(value) if is_fine else parse_time(value)

    def starts_turn(self, record: Json) -> bool:
        return bool(_field(record, self.agent.role_field) == self.agent.user_role)

    def _decode(self, record: Json, at: float | None, part: int, offset: int) -> None:
        agent, here, self.in_head = self.agent, f"@{offset}", False
        self.record_id = here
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
        if _ends_turn(record, agent):
            self.turns.end(Outcome.COMPLETED, at)
        elif not agent.end_field and self.turns.current:
            self.turns.current.tentative = True  # Nothing could tell how it ends.


class Generic(FileProvider):
    """The provider for one file in a format that the user has described."""

    name = title = "generic"
    agent: ClassVar[CustomAgent]
    is_known_to_end: ClassVar[bool] = False

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self.waiting = _GenericWaiting(self)

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        """The file's name if no other can have that. It never depends on what files there are."""
        path, globs = path.removesuffix(COMPRESSED_SUFFIX), cls.agent.sessions
        plain = [each.removesuffix(COMPRESSED_SUFFIX) for each in globs]
        stem, suffix = os.path.splitext(path)
        name = os.path.basename(stem)
        if _UNIQUE.search(name) or not any(matches(each, path) for each in plain):
            return name
        # Only the first glob counts, so that adding another renames no session.
        top, usual = top_of(globs[0]), os.path.splitext(plain[0])[1]
        usual = usual if usual and not glob.has_magic(usual) else ".jsonl"
        if os.path.dirname(path) == top and suffix == usual:
            return name
        label = os.path.relpath(stem, os.path.commonpath([top, os.path.dirname(path)]))
        return f"{label.replace('/', '-')}-{digest(os.path.relpath(path, top), size=4).hex()}"


class _GenericWaiting(Waiting[Generic]):
    def unsupported(self, session_id: str) -> Mapping[Condition, str]:
        lacking = dict(super().unsupported(session_id))
        if not self.provider.agent.end_field:
            lacking |= dict.fromkeys(_NEED_ENDS, _NO_END)
        elif (turns := self._unmarked_turns() or 0) >= _TELLING_TURNS:
            because = f"{turns} turns are over, and {self._no_mark}, or wait for `message`"
            lacking |= dict.fromkeys(_NEED_ENDS, because)
        return lacking

    def _unmarked_turns(self) -> int | None:
        """How many replies a prompt has followed, here and in some other files of the agent's.

        None as soon as one line is an end, which shows that the setting is right.
        """
        if self.provider.is_known_to_end:
            return None
        agent, turns = self.provider.agent, 0
        found = chain.from_iterable(glob.iglob(each, recursive=True) for each in agent.sessions)
        others = (path for path in found if path != self.provider.root and os.path.isfile(path))
        for path in chain([self.provider.root], islice(others, _SAMPLED_FILES)):
            records = _records_in(path)
            if any(_ends_turn(each, agent) for each in records):
                type(self.provider).is_known_to_end = True
                return None
            exchange = agent.assistant_role, agent.user_role
            roles = (_field(each, agent.role_field) for each in records)
            turns += sum(pair == exchange for pair in pairwise(x for x in roles if x in exchange))
        return turns

    @property
    def _no_mark(self) -> str:
        value = json.dumps(self.provider.agent.end_value, ensure_ascii=False)
        field = self.provider.agent.end_field
        return f"no line has {value} in `{field}`. Check end_field and end_value in config.toml"

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        """A field that is named wrongly would otherwise make a wait that never fires."""
        agent, records = self.provider.agent, _records_in(self.provider.root)
        needs_end = agent.end_field and any(each in _NEED_ENDS for each in conditions)
        if needs_end and self._unmarked_turns() is not None:
            yield f"unless this is the agent's first turn, no end may fire: {self._no_mark}"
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


def kind_for(agent: CustomAgent) -> type[Provider]:
    decoder = type("GenericDecoder", (GenericDecoder,), {"agent": agent})
    return type("Generic", (Generic,), {"agent": agent, "decoder": decoder})


def _field(record: Json, path: str) -> Any:
    return dig(record, *path.split("."))


def _records_in(path: str) -> list[Json]:
    try:
        return leading_records(path, parse_object, _SAMPLED_LINES)
    except OSError:
        return []


def _ends_turn(record: Json, agent: CustomAgent) -> bool:
    return bool(agent.end_field and _field(record, agent.end_field) == agent.end_value)
