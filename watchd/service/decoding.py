"""From a request's JSON to its class, checked against the declaration."""

from dataclasses import fields

import msgspec

from watchd.api.operations import OPERATIONS
from watchd.api.request import Request, arguments_of
from watchd.errors import InvalidArgument, Unavailable, quoted
from watchd.util.wire import Json

_EARLIER_NAMES = {
    "watches": "wait_list",
    "close_watch": "wait_close",
    "send": "signal",
    "live": "ps",
    "set_wake": "wake_set",
    "wakes": "wake_list",
    "cancel_wake": "wake_cancel",
    "sessions": "list",
    "messages": "show",
    "new_anchor": "anchor_new",
    "anchors": "anchor_list",
    "save_bookmark": "bookmark_save",
    "bookmarks": "bookmark_list",
    "bookmark": "bookmark_show",
    "delete_bookmarks": "bookmark_delete",
    "restore_bookmark": "bookmark_restore",
    "export_bookmark": "bookmark_export",
    "resumption": "resume",
}


def _from_earlier_form(operation: str, params: Json) -> tuple[str, Json]:
    """For the faces that do not send typed requests yet."""
    operation, params = _EARLIER_NAMES.get(operation, operation), dict(params)
    for group in ("where", "manner", "wanted", "request"):
        if isinstance(params.get(group), dict):
            params |= params.pop(group)
    if params.get("attempt", "") is None:
        del params["attempt"]
    if operation not in ("list", "show"):
        params.pop("brief", None)
    return operation, params


def decode_request(operation: str, params: Json) -> Request[object]:
    operation, params = _from_earlier_form(operation, params)
    if (kind := OPERATIONS.get(operation)) is None:
        raise Unavailable(f"This ccwatch has no method {quoted(operation)}. Upgrade it.")
    try:
        if unknown := params.keys() - {each.name for each in fields(kind)}:
            raise ValueError(f"There is no field {min(unknown)}")
        return msgspec.convert(params, kind)
    except ValueError as error:  # Half of a surrogate pair raises no ValidationError.
        raise InvalidArgument(
            f"The request to {operation} is malformed: {quoted(error)}."
        ) from None


def check_limits(request: Request[object]) -> None:
    kind: type = type(request)
    for name, argument in arguments_of(kind).items():
        value, (_, least, most) = getattr(request, name), argument.about
        if not (value is None or least is None or most is None or least <= value <= most):
            raise InvalidArgument(f"{name} is {quoted(value, 20)}. Give {least:,} to {most:,}.")
