"""What a request to arm asks for, checked before anything is read."""

import secrets
from difflib import get_close_matches
from typing import Self

from msgspec import Struct

from watchd.api.waits import Arm
from watchd.errors import CursorMismatch, InvalidArgument, UnsupportedCondition, quoted
from watchd.model import Condition
from watchd.util.durations import parse_duration
from watchd.watch.cursor import HUB_PREFIX, Watch, bits_of, is_channel

MAX_TARGETS = 100
MAX_NAME_CHARACTERS = 200
DEFAULT_STALLED_SECONDS = 15 * 60.0


def check_text(text: str, what: str) -> None:
    """Refuse bad text. It is never mended, because it is matched and returned exactly."""
    if "\0" in text:
        raise InvalidArgument(f"The {what} holds a NUL character. Remove it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"The {what} is not valid UTF-8. Convert it, or encode it.") from None


def check_name(text: str, what: str) -> None:
    if not 0 < len(text) <= MAX_NAME_CHARACTERS:
        raise InvalidArgument(
            f"The {what} has {len(text)} characters. Give it 1 to {MAX_NAME_CHARACTERS}."
        )
    check_text(text, what)


def check_channel(name: str) -> None:
    check_name(name, "channel name")
    if name == HUB_PREFIX:
        raise InvalidArgument("The channel has no name after `hub:`. Add one, as in hub:builds.")


def named_conditions(request: Arm) -> set[Condition]:
    """The conditions in ``until``, and those that other options imply."""
    names = [name.strip() for group in request.until for name in group.split(",")]
    conditions = {_condition(name) for name in names if name}
    if request.until and not conditions:
        _condition("")
    if request.phrase is not None or request.mint_phrase:
        conditions.add(Condition.PHRASE)
    if request.stalled is not None:
        conditions.add(Condition.STALLED)
    if request.channels or request.mint_channel:
        conditions.add(Condition.SIGNAL)
    return conditions


def _stalled_seconds(request: Arm) -> float:
    if request.stalled is None:
        return DEFAULT_STALLED_SECONDS
    if not (seconds := parse_duration(request.stalled, "stalled")):
        raise InvalidArgument("stalled is 0, which is always true. Give a time, such as 15m.")
    return seconds


def _check_size(request: Arm) -> None:
    count = len(request.sessions) + len(request.channels) + request.mint_channel
    if count > MAX_TARGETS:
        raise InvalidArgument(
            f"{count} targets are too many. Split them into watches of {MAX_TARGETS}."
        )


def check_against(request: Arm, watch: Watch) -> None:
    """Refuse options that are given beside a cursor and differ from it."""
    _check_size(request)
    conditions, has = named_conditions(request), set(watch.until)
    implied = {Condition.PHRASE, Condition.SIGNAL} & has
    channels = {each.name for each in watch.targets if is_channel(each)}
    differs = {
        "until": not conditions <= has or bool(request.until and conditions | implied != has),
        "phrase": request.phrase not in (None, watch.phrase),
        "stalled": request.stalled is not None and _stalled_seconds(request) != watch.stalled,
        "channels": bool(request.channels) and set(request.channels) != channels,
        "all": request.all not in (None, watch.all),
        "ignore_background": request.ignore_background not in (None, watch.ignore_background),
    }
    if wrong := [name for name, different in differs.items() if different]:
        raise mismatch(wrong[0], watch)


def mismatch(argument: str, watch: Watch) -> CursorMismatch:
    return CursorMismatch(
        f"`{argument}` differs from the cursor, which waits for {', '.join(watch.until)}. "
        "Pass the cursor alone to go on, or leave it out to arm a new watch."
    )


class ValidatedArm(Struct, frozen=True):
    """A checked request to arm. Its watch has no targets yet."""

    watch: Watch
    channels: list[str]
    minted: dict[str, str]

    @classmethod
    def of(cls, request: Arm) -> Self:
        _check_limits(request)
        minted = {}
        if request.mint_phrase:
            minted["phrase"] = f"CCWATCH-{secrets.token_hex(5).upper()}"
        channels = list(dict.fromkeys(request.channels))
        if request.mint_channel:
            minted["channel"] = f"ch-{secrets.token_hex(6)}"
            channels.append(minted["channel"])
        conditions = _conditions_for(request, has_channels=bool(channels))
        watch = Watch(
            secrets.token_bytes(4),
            bits_of(conditions),
            targets=(),
            all=bool(request.all),
            phrase=request.phrase or minted.get("phrase", ""),
            stalled=_stalled_seconds(request) if Condition.STALLED in conditions else 0.0,
            ignore_background=bool(request.ignore_background),
            fail_fast=bool(request.fail_fast),
        )
        return cls(watch, channels, minted)


def _check_limits(request: Arm) -> None:
    if not (request.sessions or request.channels or request.mint_channel):
        raise InvalidArgument("There is nothing to wait on. Name a session or a channel.")
    _check_size(request)
    if request.phrase is not None and request.mint_phrase:
        raise InvalidArgument("A watch has one phrase. Give it, or have it minted, but not both.")
    for text, what in ((request.phrase, "phrase"), (request.name, "name")):
        if text is not None:
            check_name(text, what)
    for channel in request.channels:
        check_channel(channel)


def _conditions_for(request: Arm, *, has_channels: bool) -> set[Condition]:
    conditions = named_conditions(request)
    of_sessions = conditions - {Condition.SIGNAL}
    if Condition.PHRASE in conditions and request.phrase is None and not request.mint_phrase:
        raise InvalidArgument("Waiting for a phrase needs one. Give it, or have one minted.")
    if Condition.SIGNAL in conditions and not has_channels:
        raise InvalidArgument("Waiting for a signal needs a channel. Name one, or have one minted.")
    if of_sessions and not request.sessions:
        raise UnsupportedCondition(
            f"A channel has only signals, so `{min(of_sessions)}` cannot happen. Add a session."
        )
    if request.ignore_background and of_sessions and Condition.DONE not in conditions:
        raise InvalidArgument("Only `done` can ignore background work. Add it to `until`.")
    if request.sessions and not of_sessions:
        if not request.until:
            return conditions | {Condition.DONE}
        if request.all:
            raise UnsupportedCondition(
                "A session never has a `signal`, so `all` cannot be met. Add done."
            )
    return conditions


def _condition(name: str) -> Condition:
    try:
        return Condition(name)
    except ValueError:
        near = get_close_matches(name[:MAX_NAME_CHARACTERS], list(Condition), n=1)
        hint = f"Did you mean {near[0]}? " if near else ""
        raise InvalidArgument(
            f"{quoted(name)} is not a condition. {hint}Use any of: {', '.join(Condition)}."
        ) from None
