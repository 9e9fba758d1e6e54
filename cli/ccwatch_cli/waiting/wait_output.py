"""A wait's result in words: for a person, or with ``--text`` the answers apart from the rest."""

import sys
from collections.abc import Iterator

from ccwatch_cli.display import asked_lines, counted, paragraph, styled, with_host
from ccwatch_cli.output import plain, say
from ccwatch_cli.views.failures import cause_in
from ccwatch_cli.waiting.deadlocks import excerpt_of
from watchd.api.events import EventFields, EventInfo, TargetInfo
from watchd.api.waits import WaitResult

_ENDS = {
    "done": "is done",
    "background": "has answered",
    "turn_end": "ended a turn",
    "idle": "is idle",
}
_OUTCOMES = {
    "failed": "failed",
    "refused": "refused",
    "interrupted": "was interrupted",
    "gone": "ended before any work began",
}
_REASONS = {
    "permission": "needs permission",
    "question": "asks a question",
    "dialog": "waits at a dialog",
    "message": "asks you",
    "deadlock": "is in a deadlock",
    "signal": "waits for a signal on",
    "held": "has not been given the message",
}
_OF_A_QUESTION = ("answered", "unanswered", "unattended")
_KINDS = {"message": "said", "stalled": "has stalled", "exit": "has exited"}
_UNFINISHED = ("blocked", "stalled", "background")
_NAMED = 10


def print_for_a_person(result: WaitResult, asked_from: str, is_last: bool) -> None:
    for event in result["events"]:
        answer, headline = _answer(event), _shown_headline(event)
        is_answer = answer and _is_usual(event)
        say(styled(f"{headline}:" if is_answer else _as_sentence(headline), bold=True))
        if answer:
            say(paragraph(answer))
        for line in _remarks(event):
            say(plain(line))
        if files := event.get("files_changed"):
            say(plain(f"Changed {counted(len(files), 'file')}: {_some(files)}"))
    for line in _notes(result):
        say(plain(line))
    if any(event.get("truncated") for event in result["events"]):
        say(f"Some of that is cut. For the whole: ccwatch wait {asked_from} --text", wrap=False)
    if _has_masked(result):
        say(_way_to_reveal(asked_from), wrap=False)
    has_ended = any(x.get("reason") in ("answered", "unanswered") for x in result["events"])
    if is_last and "cursor" in result and not has_ended:
        say(styled(_way_on(result), dim=True), wrap=False)


def print_answers(result: WaitResult, asked_from: str, is_last: bool) -> None:
    """Each answer ends with one added newline. Only on a terminal is it altered."""
    for event in result["events"]:
        if answer := _answer(event):
            say(paragraph(answer) if sys.stdout.isatty() else answer, wrap=False)
        if not (answer and _is_usual(event)):
            say(_as_sentence(_shown_headline(event)), error=True)
        for line in _remarks(event):
            say(plain(line), error=True)
        if event.get("truncated"):
            say(plain(f"The text of {_who(event)} was cut on its way here."), error=True)
    for line in _notes(result):
        say(plain(line), error=True)
    if _has_masked(result):
        say(_way_to_reveal(asked_from), error=True, wrap=False)
    if is_last and "cursor" in result and _is_unfinished(result):
        say(_way_on(result), error=True, wrap=False)


def left_running(event: EventFields) -> str:
    jobs = event.get("background", ())
    return "; ".join(job["command"] or job["description"] or f"a {job['kind']}" for job in jobs)


def _has_masked(result: WaitResult) -> bool:
    """What came through a hub cannot be revealed."""
    return any(event.get("masked") and "host" not in event for event in result["events"])


def _way_to_reveal(asked_from: str) -> str:
    """Repeating `run` or `ask` with the flag would have the work done again."""
    return f"Secrets are masked. To see them: ccwatch wait {asked_from} --text --reveal"


def _answer(event: EventInfo) -> str:
    """What a blocked session asks to do is no answer."""
    return "" if event["kind"] == "blocked" else event.get("excerpt") or event.get("body") or ""


def _is_usual(event: EventInfo) -> bool:
    return event.get("outcome", "completed") == "completed"


def _who(event: EventInfo) -> str:
    if "channel" in event:
        return f"channel {event['channel']}"
    label = event.get("name") or (f"pid:{event['pid']}" if "pid" in event else "")
    known = with_host(event.get("session_id", ""), event.get("host"))
    return f"{label} ({known})" if label and known else label or known


def _target(target: TargetInfo) -> str:
    if "channel" in target:
        return f"channel {target['channel']}"
    name = target.get("session_id") or target.get("expecting") or target.get("message_id", "")
    return with_host(name, target.get("host"))


def _shown_headline(event: EventInfo) -> str:
    """What is asked keeps its lines."""
    headline = _headline(event)
    return "\n  │ ".join(asked_lines(headline)) if event["kind"] == "blocked" else plain(headline)


def _headline(event: EventInfo) -> str:
    kind, who, reason = event["kind"], _who(event), event.get("reason")
    if kind == "signal":
        sender = f" from {event['from_session_id']}" if "from_session_id" in event else ""
        return f"A signal{sender} on {event['channel']}"
    if reason in _OF_A_QUESTION:
        why = event["failure"]["message"] if "failure" in event else event["excerpt"]
        asked = f"The question {event['message_id']}"
        return f"{asked} is answered" if reason == "answered" else f"{asked} has no answer: {why}"
    if kind == "blocked":
        needs = f"{who} {_REASONS.get(str(reason), f'is blocked ({reason})')}"
        return f"{needs}: {excerpt_of(event)}" if "excerpt" in event else needs
    if reason in ("not_delivered", "cancelled") and "failure" in event:
        return f"{who}: {event['failure']['message']}"
    if _is_usual(event):
        return f"{who} {(_ENDS | _KINDS).get(kind, kind)}"
    if event["outcome"] == "gone" and "session_id" not in event:
        return f"{who} has ended, and no session of its was found"
    words = "is closed" if reason == "closed" else _OUTCOMES.get(event["outcome"], event["outcome"])
    if failure := event.get("failure"):
        retry = f" (retry at {failure['retry_at']})" if "retry_at" in failure else ""
        return f"{who} {words} ({failure['kind']}): {cause_in(failure['message'])}{retry}"
    return f"{who} {words} ({reason})" if reason not in (None, "closed") else f"{who} {words}"


def _as_sentence(sentence: str) -> str:
    """One that ends in another's words, such as a command, gets nothing added."""
    return sentence if ": " in sentence else f"{sentence}."


def _remarks(event: EventInfo) -> Iterator[str]:
    who = _who(event)
    if event["kind"] == "background":
        yield f"{who} has left this running: {left_running(event)}"
    if event.get("shared"):
        yield f"{who} took other prompts with the message, and this is its answer to them all."
    for denial in event.get("denied", ()):
        yield f"{who} was denied {denial['tool']}: {denial['summary']}"
    if "predecessor_id" in event:
        yield f"{event['predecessor_id']} went on as {who}."
    if "successor_id" in event:
        yield f"{who} goes on as {event['successor_id']}."


def _notes(result: WaitResult) -> Iterator[str]:
    """What concerns the result as a whole."""
    status, targets = result["status"], result.get("targets", ())
    if status == "waiting":
        states = [f"{_target(each)} is {each['state']}" for each in targets if "state" in each]
        yield f"The wait ended with no event{f': {_some(states)}' if states else ''}."
        if message_id := result.get("message_id"):
            yield f"The message is still on its way or being answered: ccwatch inbox {message_id}"
    elif "gap_target" in result:
        why = result.get("gap_reason", "they expired")
        yield f"Events of {result['gap_target']} were lost ({why})."
    if "pending" in result:
        yield f"Still to come: {_some(result['pending'])}."
    yield from (f"{_target(each)}: {each['warning']}" for each in targets if "warning" in each)
    if "message" in result:
        yield result["message"]


def _is_unfinished(result: WaitResult) -> bool:
    is_stopped = any(event["kind"] in _UNFINISHED for event in result["events"])
    return result["status"] != "event" or "pending" in result or is_stopped


def _way_on(result: WaitResult) -> str:
    lead = "To wait on" if _is_unfinished(result) else "For what comes next"
    return f"{lead}: ccwatch wait {result['cursor']}"


def _some(names: list[str]) -> str:
    others = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {others} more" if others > 0 else "")
