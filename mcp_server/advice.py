"""The one sentence in each wait's result that says what to do next."""

from typing import Any

_ANY_HARNESS = "run `ccwatch wait CURSOR` as a background shell command"


def next_step(result: dict[str, Any], free_wait: str | None) -> str:
    if "cursor" not in result:
        return "Arm a new watch, with since=prompt or since=start to cover what you missed."
    go_on = (
        "call wait_for_session with this cursor, "
        f"or to wait without spending tokens, {free_wait or _ANY_HARNESS}."
    )
    return f"{_lead(result)} {go_on}"


def _lead(result: dict[str, Any]) -> str:
    status = result["status"]
    if status == "armed":
        if "phrase" in result or "channel" in result:
            return "Give the other agent the minted phrase or channel, then"
        return "Hand out the work if you have not, then"
    if status == "waiting":
        return "Nothing has happened yet:"
    if status != "event":
        return "Events were lost, so check that target yourself; to go on,"
    if any(event["kind"] in ("blocked", "stalled") for event in result["events"]):
        return "A session is stuck and may need a person; to go on,"
    if any(event.get("truncated") for event in result["events"]):
        return (
            "Repeat the call with the old cursor and full=true for whole texts; for later events,"
        )
    return "Act on the events; for later ones,"
