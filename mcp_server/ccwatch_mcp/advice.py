"""What a result says to do next."""

from ccwatch_mcp.tool import ToolResult
from watchd.api.anchors import AnchorListResult
from watchd.api.request import Paged
from watchd.api.waits import ArmResult, WaitResult

_ANY_HARNESS = "run `ccwatch wait CURSOR` in your shell, with its longest timeout"
_NEEDS_A_PERSON = "A session is stuck and may need a person; to go on,"
_BLOCKED = {
    "permission": "A session needs a person's permission, so tell your user; to wait on for it,",
    "question": "A session asks a person a question, so tell your user; to wait on for it,",
    "dialog": "A session waits at a dialog, so tell your user; to wait on for it,",
    "held": "The receiver holds your message for its user's approval, so tell your user what "
    "excerpt says; to wait on for it,",
    "message": "The session asks you the question in excerpt, and waits: call answer_message with "
    "that event's message_id. If you slept on a wake, that is spent, so set it again with this "
    "cursor. To wait on for the work,",
    "unattended": "Nobody is seeing to your question, so decide for yourself, or end your turn "
    "with it. It stays open; to wait on for an answer,",
    "deadlock": "These sessions wait for each other, so waiting again will not help: give the "
    "other what it waits for, or end your turn. After that,",
    "signal": "A session sleeps until a signal on the channel in excerpt: send it with "
    "send_session_signal if that is yours to do. To wait on for it,",
}
_AFTER_A_QUESTION = {
    "answered": "The answer is in excerpt. Go on with your work.",
    "unanswered": "No answer will come: see failure. Decide for yourself, or end your turn.",
}
_BACKGROUND = (
    "The answer is in excerpt, but what background lists is still running. If that is meant to "
    "stay, as a server is, stop waiting. To wait for its end,"
)
_GONE = "A session ended before any work began, so start it again or give the work to another;"
_GONE_UNSEEN = (
    "A process has ended with no session found. It may have finished before this wait began, so "
    "read its output before you start it again;"
)
_WENT_WRONG = "Work ended without success: see outcome, and failure or reason;"


def with_next(result: ToolResult, step: str | None) -> ToolResult:
    return {**result, "next": step} if step else result


def with_paging(result: Paged | AnchorListResult) -> ToolResult:
    offset = result.get("next_offset")
    return with_next(result, f"For more, call again with offset={offset}." if offset else None)


def next_step(result: ArmResult | WaitResult, free_wait: str | None) -> str:
    if "cursor" not in result:
        return "Arm a new watch, with since=prompt or since=start to cover what you missed."
    if result["status"] != "armed" and result.get("more"):
        return "This is only a part: call wait_for_session with this cursor now, for the rest."
    if (reason := next((x.get("reason") for x in result["events"]), None)) in _AFTER_A_QUESTION:
        return _AFTER_A_QUESTION[reason]
    go_on = (
        "call wait_for_session with this cursor, "
        f"or to wait without spending tokens, {free_wait or _ANY_HARNESS}."
    )
    return f"{_opening(result)} {go_on}"


def _opening(result: ArmResult | WaitResult) -> str:
    if result["status"] == "armed":
        if "phrase" in result or "channel" in result:
            return "Give the other agent the minted phrase or channel, then"
        return "Hand out the work if you have not, then"
    if result["status"] == "waiting":
        return "Nothing has happened yet:"
    if result["status"] != "event":
        return "Events were lost, so check that target yourself; to go on,"
    return _after_events(result)


def _after_events(result: WaitResult) -> str:
    """The event that most needs attention decides."""
    events = result["events"]
    kinds, outcomes = {x["kind"] for x in events}, {x.get("outcome", "completed") for x in events}
    if stuck := [event for event in events if event["kind"] in ("blocked", "stalled")]:
        return _BLOCKED.get(stuck[0].get("reason", ""), _NEEDS_A_PERSON)
    if "pending" in result:
        rest = "for the targets in pending,"
    elif kinds == {"done"} and len(result["targets"]) == 1:
        rest = "only if you give it more work,"
    else:
        rest = "for later events,"
    if any(x.get("outcome") == "gone" and "session_id" not in x for x in events):
        return f"{_GONE_UNSEEN} {rest}"
    if "gone" in outcomes:
        return f"{_GONE} {rest}"
    if outcomes != {"completed"}:
        return f"{_WENT_WRONG} {rest}"
    if "background" in kinds:
        return _BACKGROUND
    if any(event.get("truncated") for event in events):
        return f"Repeat the call with the old cursor and full=true for whole texts; {rest}"
    if kinds == {"done"}:
        return f"The work is done, and its answer is in excerpt; {rest}"
    return f"Act on the events; {rest}"
