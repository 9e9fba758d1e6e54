"""From a request's JSON to its class, checked against the declaration."""

from dataclasses import fields

import msgspec

from watchd.api.operations import OPERATIONS, arguments_of
from watchd.api.request import Request
from watchd.errors import InvalidArgument, Unavailable, quoted
from watchd.util.wire import Json


def decode_request(operation: str, params: Json) -> Request[object]:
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
