"""Why a turn failed, and when to try again."""

import time

import pytest
from providers.reading import entries_of, history

from watchd.model import TurnEnd
from watchd.util.times import parse_time

NOW = "2026-10-10T09:00:00.000Z"
NOON = "2026-10-10T12:00:00.000Z"
NOON_SECONDS = int(parse_time(NOON))
USED_UP = "You've hit your usage limit."


@pytest.fixture(autouse=True)
def in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def prompted(agent):
    agent.skew = parse_time(NOW) - time.time()
    agent.prompt()
    return agent


def claude_fails(claude, text, **fields):
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": text}]}
    prompted(claude).record("assistant", message=message, isApiErrorMessage=True, **fields)
    return failure_in(claude, text)


def codex_fails(codex, text, code, limits=None):
    prompted(codex).event("token_count", info=None, rate_limits=limits)
    codex.event("task_complete", error={"message": text, "codex_error_info": code})
    return failure_in(codex, text)


def failure_in(agent, text):
    (end,) = entries_of(agent.path, TurnEnd)
    assert (end.outcome, end.failure.message) == ("failed", text)
    return end.failure.kind, end.failure.retry_at


@pytest.mark.parametrize(
    ("text", "fields", "kind"),
    [
        ("Login expired · Please run /login", {"error": "authentication_failed"}, "auth"),
        ("Invalid API key · Please run /login", {}, "auth"),
        ("API Error: 401 Nope", {"error": "unknown"}, "auth"),
        ("Slow down.", {"error": "unknown", "apiErrorStatus": 429}, "rate_limit"),
        ("API Error: 529 Overloaded", {}, "server"),
        ("The stream ended early.", {"error": "server_error"}, "server"),
        ("API Error: 400 No field `connection`.", {"error": "unknown"}, "other"),
        ("Prompt is too long", {"error": "invalid_request"}, "other"),
    ],
)
def test_claudes_kinds(claude, text, fields, kind):
    assert claude_fails(claude, text, **fields) == (kind, None)


@pytest.mark.parametrize(
    ("text", "code", "kind"),
    [
        (USED_UP, "usage_limit_exceeded", "rate_limit"),
        ("Sign in again.", "unauthorized", "auth"),
        ("unexpected status 401 Nope", "other", "auth"),
        ("We are busy.", "internal_server_error", "server"),
        (
            "Gave up.",
            {"response_too_many_failed_attempts": {"http_status_code": 429}},
            "rate_limit",
        ),
        ("Gave up.", {"http_connection_failed": {"http_status_code": None}}, "server"),
        ("No such model.", "other", "other"),
    ],
)
def test_codexs_kinds(codex, text, code, kind):
    assert codex_fails(codex, text, code) == (kind, None)


@pytest.mark.parametrize(
    ("text", "retry_at"),
    [
        ("You've hit your session limit · resets 12:50pm (Europe/Paris)", "2026-10-10T10:50"),
        ("You've hit your limit · resets 12am (UTC)", "2026-10-11T00:00"),
        ("You've hit your limit · resets 7am", "2026-10-10T11:00"),
        ("You've hit your weekly limit · resets Nov 3 at 1am (Europe/Paris)", "2026-11-03T00:00"),
        ("You've hit your weekly limit · resets Nov 3 at 1am", "2026-11-03T06:00"),
        ("You've hit your Opus limit · resets Oct 19, 7am (UTC)", "2026-10-19T07:00"),
        ("You've hit your limit · resets Jan 2, 7am (UTC)", "2027-01-02T07:00"),
        (f"Claude AI usage limit reached|{NOON_SECONDS}", "2026-10-10T12:00"),
        ("You've hit your limit · resets 7am (Nowhere/Known)", None),
        ("You've hit your limit · resets Feb 31, 7am", None),
    ],
)
def test_claudes_reset_time_is_read_from_its_words(claude, text, retry_at):
    assert claude_fails(claude, text) == ("rate_limit", retry_at and f"{retry_at}:00.000Z")


@pytest.mark.parametrize(
    ("text", "retry_at"),
    [
        ("Your workspace has reached its API usage limits until 2027-01-01.", "2027-01-01T00:00"),
        (
            "You have reached your specified API usage limits. "
            "You will regain access on 2026-11-01 at 08:30 UTC.",
            "2026-11-01T08:30",
        ),
        ("You've hit your monthly spend limit.", None),
        ("You have reached your usage limits until 2026-13-45.", None),
    ],
)
def test_a_spending_limit_is_a_rate_limit_although_its_status_is_400(claude, text, retry_at):
    failure = claude_fails(claude, f"API Error: 400 {text}", error="unknown", apiErrorStatus=400)
    assert failure == ("rate_limit", retry_at and f"{retry_at}:00.000Z")


@pytest.mark.parametrize(
    "fields",
    [
        {"quotaLimits": {"resetsAt": NOON_SECONDS}},
        {"apiErrorParams": {"rate_limit_info": {"resetsAt": NOON_SECONDS}}},
    ],
)
def test_claudes_own_field_goes_before_its_words(claude, fields):
    text = "You've hit your limit · resets 7pm"
    assert claude_fails(claude, text, error="rate_limit", **fields) == ("rate_limit", NOON)


@pytest.mark.parametrize(
    ("when", "retry_at"),
    [("2:57 PM", "2026-10-10T18:57"), ("Oct 11th, 2026 7:59 AM", "2026-10-11T11:59")],
)
def test_codexs_reset_time_is_read_from_its_words(codex, when, retry_at):
    failure = codex_fails(codex, f"{USED_UP} Try again at {when}.", "usage_limit_exceeded")
    assert failure == ("rate_limit", f"{retry_at}:00.000Z")


def test_codex_waits_for_the_window_that_is_used_up(codex):
    limits = {
        "primary": {"used_percent": 100.0, "resets_at": NOON_SECONDS},
        "secondary": {"used_percent": 40.0, "resets_at": NOON_SECONDS + 500_000},
    }
    assert codex_fails(codex, USED_UP, "usage_limit_exceeded", limits) == ("rate_limit", NOON)


def test_a_passing_429_does_not_wait_for_the_plans_next_reset(codex):
    limits = {"primary": {"used_percent": 5.0, "resets_at": NOON_SECONDS}}
    assert codex_fails(codex, "unexpected status 429", "other", limits) == ("rate_limit", None)


def test_a_waiter_is_given_the_failure(engine, agent):
    prompted(agent).fail(text := f"Usage limit reached|{NOON_SECONDS}")
    (event,) = history(engine, agent.id)
    assert event["failure"] == {"kind": "rate_limit", "message": text, "retry_at": NOON}
    assert (event["outcome"], event.get("excerpt")) == ("failed", None)
