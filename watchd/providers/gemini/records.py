"""The parts of Gemini's messages."""

from typing import Any

from watchd.providers.kit.decoding import text_of
from watchd.providers.kit.json_fields import object_at, objects_at, string_at
from watchd.util.wire import Json

_CONTEXT = ("<session_context>", "<hook_context>")
_CONTINUATIONS = ("Please continue.", "System: Please continue.")
#: How the requests begin that follow a loop or an empty reply.
_CORRECTIONS = (
    "System: Potential loop detected. Details: ",
    "[System: You successfully executed a tool but ",
    "[System: You previously ",
)
_FINISHED = ("success", "error", "cancelled")


def texts_in(content: Any) -> list[str]:
    """Of a string, a part, or a list of either. Thoughts are hidden."""
    parts = content if isinstance(content, list) else [content]
    shown = (part for part in parts if not (isinstance(part, dict) and part.get("thought")))
    return [text for part in shown if (text := text_of(part))]


def is_context(message: Json) -> bool:
    texts = texts_in(message.get("content"))
    return bool(texts) and all(map(_is_added, texts))


def prompt_in(message: Json) -> str:
    """As it was typed, before any file that it names was put in."""
    texts = texts_in(message.get("displayContent")) or texts_in(message.get("content"))
    return "\n".join(text for text in texts if not _is_added(text))


def sent_in(message: Json) -> list[str]:
    """What the model was given as the prompt, without any context."""
    return [text for text in texts_in(message.get("content")) if not _is_added(text)]


def added_to(message: Json) -> str:
    """The files that a prompt names, and what hooks gave with it."""
    typed = texts_in(message.get("displayContent"))
    return "\n".join(
        text
        for text in texts_in(message.get("content"))
        if text.lstrip().startswith("<hook_context>")
        or (typed and text not in typed and not _is_added(text))
    )


def is_typed(record: Json) -> bool:
    """Whether it is a prompt, and not context, a result, or the harness's request to go on."""
    if record.get("type") != "user" or is_context(record) or responses_in(record, "content"):
        return False
    prompt = prompt_in(record)
    return prompt not in _CONTINUATIONS and not prompt.startswith(_CORRECTIONS)


def responses_in(holder: Json, key: str) -> list[Json]:
    responses = (object_at(part, "functionResponse") for part in objects_at(holder, key))
    return list(filter(None, responses))


def output_of(response: Json) -> str:
    said = response.get("response")
    return string_at(said, "output") or string_at(said, "error") or text_of(said)


def is_finished(call: Json) -> bool:
    return call.get("status") in _FINISHED or bool(call.get("result"))


def _is_added(text: str) -> bool:
    return text.lstrip().startswith(_CONTEXT)
