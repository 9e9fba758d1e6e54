"""The sender is told from the peer and its ancestors, and a claim gains it nothing."""

import os
import shutil

from harness import ClaudeActor, CodexActor
from harness.conditions import linux_only
from messages.parties import (
    claude_in,
    codex_in,
    command_under,
    end_descendants,
    identify,
    turn_in,
)

from watchd.messages.senders import PERSON, Kind
from watchd.model import Caller
from watchd.providers.parts.permissions import Reach

SANDBOX = f"{shutil.which('unshare')} --user --map-root-user --pid --fork"


def command_in(box, *, runs="", shell="/bin/sh", env=None):
    parent = box.start_program([shell, "-c", f"{runs} /bin/sleep 3600 & wait"], env=env)
    box.callback(end_descendants, parent.pid)
    return command_under(parent.pid)


def test_a_claim_to_be_another_session_or_process_changes_nothing(box):
    own, other = claude_in(box), claude_in(box, "bypassPermissions")
    peer, elsewhere = command_under(own.process.pid), command_under(other.process.pid)
    for claims in ({}, {"env": other.env}, {"pid": elsewhere}, {"meta": {"threadId": other.id}}):
        sender = identify(box, peer, **claims)
        assert (sender.session_id, sender.bypasses) == (own.id, False)
    assert identify(box, command_in(box), env=other.env, pid=elsewhere) == PERSON
    assert Caller.of({"home": "/", "peer": os.getpid()}).peer is None


def test_on_a_shared_server_a_call_names_its_thread_and_a_command_cannot(box):
    full, stranger = CodexActor(box), codex_in(box, "danger-full-access")
    server = codex_in(box, also=full)
    turn_in(full, "danger-full-access")
    relay = command_under(server.process.pid)
    assert identify(box, relay, meta={"threadId": full.id}).session_id == full.id
    assert identify(box, relay, meta={"threadId": server.id}).rights.reach is Reach.FOLDERS
    assert identify(box, relay, meta={"threadId": stranger.id}).kind is Kind.UNKNOWN
    assert identify(box, relay, env=full.env).kind is Kind.UNKNOWN

    own, full = CodexActor(box), CodexActor(box)
    codex_in(box, actor=own, also=full, runs=f"CODEX_THREAD_ID={own.id}")
    shell = command_under(own.process.pid)
    assert identify(box, shell, env=full.env, meta={"threadId": full.id}).session_id == own.id


@linux_only
def test_a_sandboxed_peer_is_never_a_person_nor_an_agent_of_its_own_making(box):
    assert identify(box, command_in(box, runs=SANDBOX)).kind is Kind.UNKNOWN

    own = codex_in(box, runs=SANDBOX)
    peer = command_under(own.process.pid)
    for pid in (peer, own.process.pid):
        made_up = ClaudeActor(box, root=box.cwd / str(pid)).held_by(pid, startedAt=1)
        made_up.record("user", message={"content": "Go."}, permissionMode="bypassPermissions")
        env = made_up.env | {"CLAUDE_CONFIG_DIR": str(made_up.root)}
        assert identify(box, peer, env=env).session_id == own.id


def test_a_process_that_has_left_its_agent_has_its_rights_but_not_its_name(box):
    agent = codex_in(box)
    left = identify(box, command_in(box, env=agent.env))
    assert (left.kind, left.session_id, left.bypasses) == (Kind.UNKNOWN, None, None)
    assert left.rights.reach is Reach.FOLDERS
    assert identify(box, command_in(box, env={"GEMINI_CLI": "1"})).rights is None


def test_an_agent_with_no_session_and_a_client_over_http_are_not_persons(box):
    for name in ("claude", "code"):
        (box.home / name).symlink_to("/bin/sh")
    assert identify(box, command_in(box, shell=str(box.home / "claude"))).kind is Kind.UNKNOWN
    in_editor = command_in(box, shell=str(box.home / "code"))
    assert identify(box, in_editor) == PERSON
    assert identify(box, in_editor, meta={}).kind is Kind.UNKNOWN
    assert identify(box, command_in(box), pid=None).kind is Kind.UNKNOWN
    assert identify(box, None, pid=1).kind is Kind.UNKNOWN
