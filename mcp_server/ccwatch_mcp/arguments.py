"""Each tool's arguments, as models describe them and as models really send them."""

import json
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from watchd.errors import InvalidArgument, quoted
from watchd.util.durations import parse_duration

MAX_WAIT_SECONDS = 7200
# What models guess, where the nearest spelling would mislead them.
_SYNONYMS = {
    "max_wait_seconds": ("timeout", "timeout_seconds", "timeout_ms"),
    "body": ("message", "text", "content", "payload"),
    "until": ("condition", "conditions"),
    "idempotency_key": ("key",),
    "query": ("q", "text", "question", "pattern", "topic", "search"),
    "after_date": ("since", "from"),
    "limit": ("n", "count", "max_results"),
    "scope": ("in",),
}


def _as_list(value: object) -> object:
    """A list may arrive as its JSON text, or as its one member."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError):
            return json.loads(value)
    return [value] if isinstance(value, str) else value


def _as_text(value: object) -> object:
    """A client may parse a string that looks like JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_seconds(value: object) -> object:
    return parse_duration(value, "max_wait_seconds") if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_as_list)]
Text = Annotated[str, BeforeValidator(_as_text)]


class _PlainSchema(GenerateJsonSchema):
    """Without the titles and null branches, which cost tokens and tell a model nothing."""

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if key != "default" or value}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def input_schema(cls) -> dict[str, Any]:
        schema = cls.model_json_schema(schema_generator=_PlainSchema)
        return {key: value for key, value in schema.items() if key != "title"}

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
        for name in given.keys() - cls.model_fields.keys():
            if not cls.model_fields:
                raise InvalidArgument(f"This tool takes no argument. Leave out {quoted(name)}.")
            meant = next((x for x in cls.model_fields if name in _SYNONYMS.get(x, ())), name)
            nearest = get_close_matches(meant, cls.model_fields, n=1, cutoff=0)[0]
            raise InvalidArgument(
                f"There is no argument {quoted(name)}. Did you mean {nearest}? "
                f"The arguments are: {', '.join(cls.model_fields)}."
            )
        try:
            return cls.model_validate({k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            problems = (f"{each['loc'][0]}: {each['msg']}" for each in error.errors()[:3])
            raise InvalidArgument(f"{'. '.join(problems)}. Correct that and call again.") from None


class WaitArguments(Arguments):
    session_id: str | None = Field(
        None,
        description="The session to watch: its id, a prefix of 6+ characters, its transcript's "
        "path, its name or title, an anchor, or pid:N.",
    )
    session_ids: Names = Field([], description="Several sessions, up to 100.")
    until: Names = Field(
        [],
        description="Leave out for done. Or: turn_end (each turn), message (each one), idle, "
        "blocked, stalled, exit, phrase, signal.",
    )
    phrase: str | None = Field(
        None, description="Wait for a message that contains this exact text."
    )
    mint_phrase: bool = Field(False, description="Make up a phrase for the other agent to say.")
    stalled: str | None = Field(None, description="How long a silence is a stall, such as 15m.")
    channel: str | None = Field(None, description="A signal channel to watch.")
    channels: Names = Field([], description="Several channels.")
    mint_channel: bool = Field(
        False, description="Make up a channel for the other agent to signal."
    )
    since: Literal["now", "next", "prompt", "start"] = Field(
        "now",
        description="prompt: its latest work counts even if it is over. start: all history. "
        "next: ignore states that are already true.",
    )
    all: bool | None = Field(None, description="Return when every target has matched, not any.")
    fail_fast: bool | None = Field(
        None, description="With all: return at the first outcome other than completed."
    )
    ignore_background: bool | None = Field(
        None, description="Do not wait for commands or timers that the work leaves running."
    )
    expect: bool = Field(
        False, description="The session may not have started: a full id or cwd:PATH."
    )
    name: str | None = Field(None, description="A label by which to find this watch again.")
    full: bool = Field(False, description="Give whole messages instead of 2 KiB excerpts.")
    cursor: str | None = Field(
        None, description="From the last result, copied exactly. It holds targets and conditions."
    )
    max_wait_seconds: Annotated[float, BeforeValidator(_as_seconds)] = Field(
        20,
        description=f"How long to block, given a cursor; at most {MAX_WAIT_SECONDS}. 0 only looks.",
    )


class SignalArguments(Arguments):
    channel: str = Field(description="Any name of up to 200 characters that the waiter knows.")
    body: Text = Field(description="Text, up to 16 KiB.")
    idempotency_key: str | None = Field(
        None, description="A repeat with the same key and body posts nothing new."
    )
    from_session_id: str | None = Field(None, description="The sender; by default you.")


class WakeArguments(Arguments):
    cursor: str | None = Field(None, description="From wait_for_session, copied exactly.")
    timeout: str = Field("24h", description="Be prompted after this long anyway, such as 2h.")
    cancel: bool | str = Field(
        False,
        description="true takes back your wake for this cursor, or with none all of yours. "
        "A wake_id takes back that one.",
    )

    @field_validator("cancel", mode="before")
    @classmethod
    def _flag_or_id(cls, value: object) -> object:
        return {"true": True, "false": False, "": False}.get(str(value).lower(), value)
