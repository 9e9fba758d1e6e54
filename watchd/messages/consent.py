"""Whether a message may go to a session. docs/consent.md has the rules.

    sender = senders.identify(context.caller, context.scope, context.as_of)
    hold = consent.check_message(sender, receiver, home, context.as_of)

Store the ``Sender`` with the message, and check again just before delivery, since the receiver's
mode and the settings can change meanwhile. Everything here blocks.
"""

import os

from watchd.discovery.registry import SessionRef
from watchd.errors import NotAllowed, UnsupportedCondition, quoted
from watchd.messages.senders import Kind, Sender, is_in_own_root
from watchd.providers.parts.permissions import Inbound, Policy
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.system.processes import lineage

_UNTOLD = "What it may do without asking cannot be told."
_DAMAGE = "One cause is a damaged settings file of its agent's."


def check_message(sender: Sender, receiver: SessionRef, home: Home, as_of: float) -> str | None:
    """Raises ``NotAllowed``, or returns why the receiver's agent will hold the message, if it will.

    A message that will be held may be sent, since only the receiver's user can release it. Until
    then the receiver must not see its text.
    """
    inbound = _check_refusals(sender, receiver, home, as_of)
    _check_headless(receiver, inbound, as_of)
    check_rights(sender, receiver, home, as_of)
    if inbound.policy is not Policy.HOLD:
        return None
    hold = f"{_name(receiver)} holds the message, because {inbound.reason}."
    # An agent takes what its own child process sends for its own, and does not hold that.
    if receiver.provider.liveness.presence(receiver.id, as_of).pid in lineage(os.getpid()):
        raise NotAllowed(
            f"{hold} The daemon runs under that session, and would go round the hold. Nothing was "
            "sent. Run `ccwatch daemon stop`, and try again."
        )
    return f"{hold} {inbound.remedy}"


def check_rights(
    sender: Sender, receiver: SessionRef, home: Home, as_of: float, mode: str | None = None
) -> None:
    """``mode`` is the receiver's, if its agent has just named it."""
    if Settings.load(home).accept != "peers":
        return
    if why := _why_no_peer(sender, receiver, as_of, mode):
        delay = "" if mode else receiver.provider.permissions.delay
        raise NotAllowed(
            f"{_name(receiver)} takes messages only from a sender that may do as much as it may, "
            f'because [messages] accept is "peers". {why} It was not given the message. The user '
            'can give the two the same rights, or set accept = "always" under [messages] in '
            f"{home.config}. {delay}".rstrip()
        )


def check_question(sender: Sender, waiter: SessionRef | None, home: Home, as_of: float) -> None:
    """For a question to a session, or a script, that waits on the sender. Any sender may ask."""
    if waiter:
        _check_refusals(sender, waiter, home, as_of)
    else:
        _check_never(home)


def check_answer(sender: Sender, receiver_id: str) -> None:
    if not (sender.is_person or sender.is_session(receiver_id)):
        asked = f"session {receiver_id}, which was asked, or " if receiver_id else ""
        raise NotAllowed(
            f"Only {asked}a person may answer this message, and this is {sender.description}. "
            "Leave the answer to them."
        )


def on_another_machine(name: str) -> UnsupportedCondition:
    """The error for a receiver that only a hub knows."""
    return UnsupportedCondition(
        f"{quoted(name)} is on another machine, and a hub carries no messages to sessions. "
        "Run `ccwatch ask` on that machine, or send a signal on a channel that it waits on."
    )


def _name(session: SessionRef) -> str:
    return f"{session.provider.title} session {session.id}"


def _check_never(home: Home) -> None:
    if Settings.load(home).accept == "never":
        raise NotAllowed(
            f'No session takes messages, because [messages] accept is "never" in {home.config}. '
            'Nothing was sent. The user can set it to "peers".'
        )


def _check_refusals(sender: Sender, receiver: SessionRef, home: Home, as_of: float) -> Inbound:
    _check_never(home)
    permissions = receiver.provider.permissions
    inbound = permissions.inbound(receiver.id, as_of, sender_bypasses=sender.bypasses)
    if inbound.policy is Policy.REFUSE:
        raise NotAllowed(
            f"{_name(receiver)} refuses messages, because {inbound.reason}. Nothing was sent. "
            f"{inbound.remedy}"
        )
    return inbound


def _check_headless(receiver: SessionRef, inbound: Inbound, as_of: float) -> None:
    if receiver.provider.liveness.presence(receiver.id, as_of).one_shot and not inbound.invites:
        raise NotAllowed(
            f"{_name(receiver)} is a headless run, and a message would change the result that its "
            "caller reads. Nothing was sent. Wait for it to end and resume it with a new prompt, "
            "or start the worker with `ccwatch run --terminal`."
        )


def _why_no_peer(
    sender: Sender, receiver: SessionRef, as_of: float, mode: str | None
) -> str | None:
    if sender.rights is None:
        hint = f" {_DAMAGE}" if sender.kind is Kind.SESSION else ""
        return f"The sender is {sender.description}, and what it may do cannot be told.{hint}"
    if sender.rights.is_unlimited:
        return None
    holder = receiver.provider.liveness.presence(receiver.id, as_of).pid
    if holder is None or not is_in_own_root(receiver, holder):
        return f"{_UNTOLD} No process is seen to keep its files there."
    permissions = receiver.provider.permissions
    if mode:
        rights = permissions.rights_in_mode(receiver.id, mode, as_of)
    else:
        rights = permissions.rights(receiver.id, as_of)
    if rights is None:
        return f"{_UNTOLD} {_DAMAGE} {permissions.blind_spot}"
    if excess := rights.excess_over(sender.rights):
        return (
            f"It may {excess} without asking ({rights.mode}), and the sender, "
            f"{sender.description}, may not ({sender.rights.mode})."
        )
    return None
