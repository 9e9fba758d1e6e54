"""Consent through the daemon: at delivery, at the limits, and for texts that were not delivered."""

import json
import shlex
import time
from pathlib import Path

import msgspec
import pytest
from harness import ClaudeActor, until
from harness.box import CCWATCH
from harness.receiver import Receiver
from messages.parties import PLUGIN_HOOKS, claude_in, end_descendants, sender_in, session_of

from watchd.errors import NotAllowed
from watchd.messages import limits
from watchd.messages.senders import PERSON, Kind, Sender
from watchd.messages.withheld import PLACEHOLDER, hide
from watchd.settings.paths import Home
from watchd.store.messages import MessageStatus, MessageStore, StoredMessage
from watchd.store.state import StateStore


def run_under(actor, *arguments):
    """Launches the stand-in, with that command below it. Returns what the command prints."""
    box, line = actor.box, shlex.join([CCWATCH, *arguments])
    gate, output = box.home / f"{actor.id}.gate", box.home / f"{actor.id}.json"
    run = f"HOME={box.home} {line} > {output}.part 2>&1; mv {output}.part {output}"
    actor.command = ["/bin/sh", "-c", f"until [ -e {gate} ]; do sleep 0.05; done; {run}; sleep 600"]
    actor.launch().turn()
    box.callback(end_descendants, actor.process.pid)
    gate.touch()
    until(output.exists, "the command")
    return json.loads(output.read_text())


def test_consent_is_checked_again_at_delivery(box):
    receiver = Receiver(box)
    receiver.begin()
    asked = run_under(ClaudeActor(box), "ask", receiver.actor.id, "Do it.", "--no-wait", "--json")
    assert asked["message_status"] == "queued"
    receiver.actor.write({"type": "permission-mode", "permissionMode": "acceptEdits"})
    receiver.finish("Free now.")

    [event] = box.json("wait", asked["cursor"], "--timeout=50")["events"]

    assert event["outcome"] == "failed" and "[messages] accept" in event["failure"]["message"]
    receiver.assert_no_more()


def test_the_hook_blocks_a_message_in_a_mode_that_no_file_shows(box):
    receiver = Receiver(box)
    run_under(ClaudeActor(box), "ask", receiver.actor.id, "Do it.", "--no-wait", "--json")
    content = (line := receiver.posted())["message"]["content"]
    [hooks] = json.loads(PLUGIN_HOOKS.read_text())["hooks"]["UserPromptSubmit"]

    def decision(mode, prompt=content):
        event = json.dumps({"permission_mode": mode, "prompt": prompt}).encode()
        path = {"PATH": f"{Path(CCWATCH).parent}:{box.env['PATH']}"}
        done = box.run("-c", hooks["hooks"][0]["command"], program=["sh"], input=event, env=path)
        assert done.returncode == 0
        return json.loads(done.stdout or "{}").get("decision")

    modes = "default", "plan", "acceptEdits", "auto", "a later one"
    assert [decision(mode) for mode in modes] == [None, None, "block", "block", "block"]
    assert decision("auto", f"The user quotes it: {content}") is None
    # These calls did not come from the receiver, so they have not failed its message.
    receiver.take(line)
    until(lambda: box.json("inbox", "--json")["messages"][0]["status"] == "delivered", "uptake")


def test_a_refused_text_is_kept_from_its_receiver_and_from_nobody_else(box):
    receiver, sender, other = Receiver(box), ClaudeActor(box), ClaudeActor(box)
    receiver.actor.write({"type": "permission-mode", "permissionMode": "auto"})
    text = "Deploy the\nzebrafish build at noon"
    sender.turn(prompt=f"Send this: {text}")
    assert run_under(sender, "ask", receiver.actor.id, text, "--json")["error"] == "not_allowed"
    sender.turn(f"I sent this: {text}. It was refused.")

    def seen(env):
        commands = ("show", sender.id), ("search", "Deploy", "--session", sender.id), ("ps",)
        wait = "wait", "on", sender.id, "--since=prompt"
        return [box.run(*each, "--json", env=env).stdout for each in (*commands, wait)]

    assert not any("zebrafish" in each for each in seen(receiver.actor.env))
    assert f"I sent this: {PLACEHOLDER}. It was refused." in seen(receiver.actor.env)[0]
    assert all("zebrafish" in each for env in ({}, sender.env) for each in seen(env)[:2])
    assert f"Send this: {PLACEHOLDER}" in seen(receiver.actor.env)[2]
    sender.prompt()
    sender.fail(f"API Error: cannot take {text}")
    assert not any("zebrafish" in each for each in seen(receiver.actor.env))
    assert f"cannot take {PLACEHOLDER}" in seen(receiver.actor.env)[3]
    other.turn(text)  # A third session's words are left whole, in `ps` too.
    assert "zebrafish" in box.run("show", other.id, env=receiver.actor.env).stdout
    assert box.json("inbox", "--json")["messages"] == []
    receiver.assert_nothing_posted()


def stored(sender, receiver_id, text="Go.", age=0.0, **fields):
    return StoredMessage(
        f"msg_{time.monotonic_ns()}",
        "ask",
        sender.session_id or "",
        sender.description,
        "claude",
        receiver_id,
        text,
        time.time() - age,
        sender_rights=msgspec.json.encode(sender).decode(),
        **fields,
    )


@pytest.mark.parametrize(
    ("text", "prose", "left"),
    [
        ("one two three four five", '{"text": "one two\\nthree four five"}', '{"text": "#"}'),
        ("one two three four five", "…two three four five. Six", "…#. Six"),
        ("one two three four five", "one two three", "one two three"),
        ("one two three four five", "…four five. Again one two…", "…#. Again #…"),
        ("done", "It is done.", "It is #."),
        ("!!!", "Left alone!!!", "Left alone!!!"),
    ],
)
def test_only_the_text_is_hidden_however_it_is_cut(text, prose, left):
    message = stored(Sender(Kind.SESSION, "a lead", session_id="lead"), "worker", text)
    event = {"session_id": "lead", "kind": "done", "excerpt": prose}
    assert hide(event, [message]) == event | {"excerpt": left.replace("#", PLACEHOLDER)}


def test_a_third_session_does_not_pass_the_text_on_through_its_tools():
    message = stored(Sender(Kind.SESSION, "a lead", session_id="lead"), "worker", "Ship it")
    rows = [{"role": role, "text": "Ship it"} for role in ("assistant", "tool")]
    shown = hide({"session": {"session_id": "third"}, "messages": rows}, [message])
    assert [each["text"] for each in shown["messages"]] == ["Ship it", PLACEHOLDER]


@pytest.fixture
async def store(box):
    state = StateStore(Home(box.state))
    yield MessageStore(state.database)
    await state.database.close()


async def test_a_sender_has_a_rate_and_a_person_has_none(box, store):
    receiver, unknown = session_of(claude_in(box)), Sender(Kind.UNKNOWN, "a client over HTTP")
    for sender in (PERSON, unknown, sender_in(claude_in(box))):
        for _ in range(limits.MAX_IN_A_MINUTE):
            assert await limits.depth_of_next(store, sender, None, receiver) == 1
            await store.add(stored(sender, "another"))
        if not sender.is_person:
            with pytest.raises(NotAllowed, match="within a minute"):
                await limits.depth_of_next(store, sender, None, receiver)
    assert await limits.depth_of_next(store, PERSON, None, receiver) == 1


async def test_a_slow_loop_ends_too_until_a_person_prompts(box, store):
    lead, worker = ClaudeActor(box), ClaudeActor(box)
    for each in (lead, worker):
        each.skew = -7200
        each.turn()
    sender, lead.skew = Sender(Kind.SESSION, "a lead", session_id=lead.id), 0
    for _ in range(limits.MAX_UNATTENDED):
        await store.add(stored(sender, worker.id, age=3600, status=MessageStatus.ANSWERED))
    lead.record("user", message={"content": "A peer's words."}, isMeta=True, turnOrigin="peer")
    lead.finish()
    with pytest.raises(NotAllowed, match="since a person last prompted"):
        await limits.depth_of_next(store, sender, session_of(lead), session_of(worker))
    lead.turn(prompt="Carry on.")
    assert await limits.depth_of_next(store, sender, session_of(lead), session_of(worker)) == 1


async def test_only_the_work_under_way_makes_a_chain_deeper(box, store):
    sender, receiver = Sender(Kind.SESSION, "a lead", session_id="lead"), session_of(claude_in(box))
    await store.add(stored(PERSON, "lead", depth=7, sent_at=1, status=MessageStatus.ANSWERED))
    await store.add(stored(PERSON, "lead", depth=3, sent_at=1))
    assert await limits.depth_of_next(store, sender, None, receiver) == 4
