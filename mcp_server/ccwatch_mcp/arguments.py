"""A tool's arguments: derived from a request's fields, and read as models really send them."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from ccwatch_mcp.descriptions import SHARED
from watchd.api.operations import Argument, arguments_of
from watchd.api.request import Duration, Request
from watchd.errors import InvalidArgument, quoted
from watchd.util.wire import Json

Q = TypeVar("Q", bound=Request[object])

# The request fields that the tools know by another name.
_TOOL_NAMES = {
    "after": "after_date",
    "anchor": "anchor_phrase",
    "around": "around_sequence",
    "before": "before_date",
    "context": "context_size",
    "key": "idempotency_key",
    "last": "last_n",
    "question": "query",
    "sender": "from_session_id",
    "session": "session_id",
    "sessions": "session_ids",
    "tools": "include_tools",
    "topic": "query",
}
_FREE_TEXTS = ("body", "query", "question", "summary", "text", "topic")
# Models fill in an empty string for a filter that they do not want.
_FILTERS = "after anchor before cwd host project provider query session summary tag".split()
# What models guess, where the nearest spelling would mislead them.
_SYNONYMS = {
    "max_wait_seconds": ("timeout", "timeout_seconds", "timeout_ms"),
    "body": ("message", "text", "content", "payload"),
    "text": ("message", "prompt", "body", "task", "question", "answer"),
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


Names = Annotated[list[str], BeforeValidator(_as_list)]
_Text = Annotated[str, BeforeValidator(_as_text)]
_TOOL_TYPES: dict[object, object] = {
    Sequence[str]: Names,
    Duration: str,
    Duration | None: str | None,
}


class _PlainSchema(GenerateJsonSchema):
    """Without the titles and null branches, which cost tokens and tell a model nothing."""

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if key != "default" or value}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _without(schema: Json, *keys: str) -> Json:
    return {key: value for key, value in schema.items() if key not in keys}


class Arguments(BaseModel):
    """A subclass declares what a tool takes beyond its request's fields. ``derive`` adds those."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
    _request_fields: ClassVar[Collection[str]] = ()

    @classmethod
    def input_schema(cls) -> Json:
        schema = cls.model_json_schema(schema_generator=_PlainSchema)
        required = dict.fromkeys(schema.get("required", ()))
        schema["properties"] = required | schema["properties"]  # What is required comes first.
        return _without(schema, "title", "description")

    @classmethod
    def listed_schema(cls) -> Json:
        """Without the rules that ``read`` explains to the rare model that breaks one."""
        schema = _without(cls.input_schema(), "additionalProperties")
        fields = schema["properties"].items()
        return schema | {"properties": {k: _without(v, "minimum", "maximum") for k, v in fields}}

    @classmethod
    def read(cls, given: Json) -> Self:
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

    def as_request(self, kind: type[Q], **fields: Any) -> Q:
        """The request with these arguments, and with ``fields``."""
        for name in (arguments := arguments_of(cast(type, kind))).keys() & self._request_fields:
            value = getattr(self, _TOOL_NAMES.get(name, name))
            is_optional = arguments[name].default is None
            fields[name] = None if value == "" and is_optional and name in _FILTERS else value
        return kind(**fields)


def derive(
    *kinds: type,
    extras: type[Arguments] = Arguments,
    without: Collection[str] = (),
    descriptions: Mapping[str, str] = {},
    defaults: Mapping[str, object] = {},
) -> type[Arguments]:
    """``extras``, and the described fields of those requests. Options name the fields."""
    arguments = {
        name: argument._replace(default=defaults.get(name, argument.default))
        for kind in kinds
        for name, argument in arguments_of(kind).items()
        if name not in (*without, "reveal")  # Only the user may turn masking off.
    }
    fields: Json = {
        _TOOL_NAMES.get(name, name): _field(name, argument, descriptions.get(name))
        for name, argument in arguments.items()
    }
    model = create_model("Arguments", __base__=extras, **fields)
    model._request_fields = arguments.keys()
    return model


def _field(name: str, argument: Argument, description: str | None) -> tuple[object, object]:
    annotation, default, about = argument
    if name in _FREE_TEXTS:
        annotation = _Text if default is MISSING else _Text | None
    return _TOOL_TYPES.get(annotation, annotation), Field(
        ... if default is MISSING else default,
        description=description or SHARED.get(name, about.text),
        ge=about.minimum,
        le=about.maximum,
    )
