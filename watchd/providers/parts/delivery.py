"""The optional part of a provider that gives a running session a wake's prompt or a message."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple

from watchd.model import Caller
from watchd.providers.peer_message import PeerMessage
from watchd.providers.wake_prompt import WakePrompt
from watchd.settings.paths import Home


class WaitAdvice(StrEnum):
    """How a session can wait. Each completes "To wait without spending tokens, …"."""

    IN_SHELL = "run `ccwatch wait CURSOR` in your shell, with its longest timeout"
    IN_BACKGROUND = "run `ccwatch wait CURSOR` with Bash's run_in_background and end your turn"
    IN_TOOL = "give max_wait_seconds up to 7200"
    IN_SHORT_TOOL = "give max_wait_seconds up to 540"
    IN_ASYNC_SHELL = "run `ccwatch wait CURSOR` with bash's mode async and end your turn"
    #: For a session that ends with its turn, and so cannot be woken. It completes "Instead, …".
    IN_CALL = "call wait_for_session with the cursor and max_wait_seconds up to 7200"
    FOR_WAKE = "call request_wake with this cursor and end your turn"


class Unwakeable(Exception):
    """A session cannot be given a prompt. The message says why."""

    def __init__(self, reason: str, instead: str = WaitAdvice.IN_CALL, patience: float = 0) -> None:
        super().__init__(reason)
        #: Completes "Instead, …".
        self.instead = instead
        #: For how many seconds it is worth trying again.
        self.patience = patience


class Closed(Unwakeable):
    """No process that stays for another prompt has the session. One may resume it."""


class Asker(NamedTuple):
    """The process that asked for a wake."""

    home: Home
    #: Its environment, which may hold the session's token.
    env: Mapping[str, str]
    #: As ``Delivery.terminal_of`` named it.
    terminal: str | None


#: Gives a session a prompt. It blocks, and may raise ``Unwakeable``.
Waker = Callable[[WakePrompt], None]


class Undeliverable(Exception):
    """A session cannot be given a message. The text completes "It was not delivered: …"."""


class Uninvited(Undeliverable):
    """The session is a headless run, whose own caller would get the answer to the message."""


class MessageRoute(NamedTuple):
    """A way to give one session a peer's message.

    It is used only between turns, and for one message at a time. A turn may start at that very
    moment, so ``send`` must never cut one short, and should have the message wait for its own.
    It must not change the session's mode, nor use a way that is meant for the session's own words.

    Sending proves nothing. A message is delivered once the decoder gives ``Turns.prompt`` a
    ``Prompt`` with its ``message_id``, in the turn that takes it. ``Turns`` fills that in for a
    prompt that starts with the framed text or the pointer. A decoder sets it itself only where the
    agent wraps the text, and records an id beside it.
    """

    #: Sends ``message.framed`` where the agent marks it for the model as not the user's words, and
    #: otherwise ``message.pointer``. It blocks, is called once, and may raise ``Undeliverable``.
    send: Callable[[PeerMessage], None]
    #: If the session stays idle this long and its transcript lacks the message, that has failed.
    uptake_seconds: float = 10.0


class Delivery:
    """This base class refuses, which is right for an agent that offers no way in.

    An answer reflects all that happened before ``as_of``, a monotonic time. Every method blocks.
    """

    #: A prompt that a session has not taken when it ends is still there at its resume.
    keeps_queued_prompts = False
    #: The agent may keep a message that was sent from its model, until its user approves.
    may_hold = False

    def __init__(self, agent_title: str) -> None:
        self._agent_title = agent_title

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        """Finds the way into the session, and sends nothing. Raises ``Unwakeable``."""
        reason = f"{self._agent_title} offers no way to prompt a session"
        raise Unwakeable(reason, WaitAdvice.IN_SHELL)

    def message_route(self, session_id: str, home: Home, as_of: float) -> MessageRoute:
        """Finds the way in for a message, and sends nothing. It is asked again before sending.

        Raises ``Undeliverable`` if there is none, as for a closed session or a headless run.
        """
        raise Undeliverable(f"{self._agent_title} offers no way to prompt a session")

    def hold_since(self, session_id: str, sent_at: float) -> str | None:
        """Why the agent keeps a message that was sent then for its user's approval, if it does."""
        return None

    def terminal_of(self, session_id: str, caller: Caller, as_of: float) -> str | None:
        """A name for the caller's agent process, if that may move on or share its session."""
        return None

    def session_in(self, terminal: str, session_id: str, as_of: float) -> str:
        """The session in which a terminal that had ``session_id`` goes on."""
        return session_id

    def wait_advice(self, session_id: str, caller: Caller) -> WaitAdvice:
        """How that session can wait without spending tokens.

        Few agents start a turn when a background command ends, and many give a tool call only a
        minute, so the default is the shell.
        """
        return WaitAdvice.IN_SHELL
