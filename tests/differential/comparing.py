"""Where ccwatch's account of a run differs from the agent's."""

from collections import Counter

from watchd.masking import mask

#: What a replay must give again.
_REPLAYED = ("event_id", "session_id", "outcome", "excerpt", "failure", "denied", "files_changed")


def differences(account, report):
    """One sentence for each, which starts with its kind."""
    if not account.is_recorded:
        is_right = not report.events and any("not_found" in each for each in report.errors)
        return [] if is_right else [f"unrecorded: {report.events + report.errors}, not `not_found`"]
    if account.is_deleted:
        is_right = not report.events and any('"gap_reason":"deleted"' in e for e in report.errors)
        return [] if is_right else [f"deleted: {report.events + report.errors}, not that gap"]
    found = [f"error: {error}" for error in report.errors]
    kinds = [event["kind"] for event in report.events]
    if kinds.count("blocked") > account.questions:
        found.append(f"blocked: {kinds.count('blocked')} times, for {account.questions} questions")
    if kinds.count("background") != bool(account.lasting_job):
        found.append(f"background: got {kinds}, and the lasting job is {account.lasting_job}")
    last_kind = "done" if account.ended else "background"
    if kinds[-1:] != [last_kind]:
        return [*found, f"missing: no `{last_kind}` came, only {kinds}"]
    found += _of_event(account, report.events[-1])
    if account.ended and account.outcomes != ["gone"]:  # No record holds that outcome.
        found += _of_replays(account, report)
    return found


def _of_event(account, event):
    if (lead := account.busy_until - event["received"]) > 0:
        yield f"early: the work went on for another {lead:.2f} s"
    if event.get("outcome") not in account.outcomes:
        yield f"outcome: {event.get('outcome')}, not {' or '.join(account.outcomes)}"
    answer = (event.get("excerpt") or "").strip()
    told = [account.answer and account.answer.strip(), account.earlier_text]
    if event.get("masked"):
        told = [each and mask(each) for each in told]
    is_whole = answer.replace("\n", "") == account.whole_reply
    if account.answer is not None and answer not in told and not is_whole:
        yield f"answer: {answer!r}, not {account.answer!r}"
    failure = event.get("failure", {}).get("kind")
    if account.hit_limit != (failure == "limit"):
        yield f"limit: the failure is {failure}, and hit_limit is {account.hit_limit}"
    if event["kind"] != "done":
        return
    denied = sorted(each["tool"] for each in event.get("denied", []))
    if account.denied is not None:
        missing = Counter(account.denied) - Counter(denied)
        if missing or (account.lists_all_denied and denied != account.denied):
            yield f"denied: {denied}, not {account.denied}"
    if (files := sorted(event.get("files_changed", []))) != account.files_changed:
        yield f"files: {files}, not {account.files_changed}"


def _of_replays(account, report):
    live = report.events[-1]
    for name, events, most in (
        ("cursor", report.again, 1),
        ("start", report.history, account.works),
    ):
        done = [event for event in events if event["kind"] == "done"]
        if account.is_closed_after and done and done[-1]["outcome"] == "gone":
            done.pop()
        if not 1 <= len(done) <= most:
            yield f"replay: from the {name}, {len(done)} `done` for {most} pieces of work"
        elif changed := {k: done[-1].get(k) for k in _REPLAYED if done[-1].get(k) != live.get(k)}:
            yield f"replay: from the {name}, {changed}, not { ({k: live.get(k) for k in changed}) }"
