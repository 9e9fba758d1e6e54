"""The optional part of a provider that says which processes have which sessions."""

from collections.abc import Iterator, Sequence

from watchd.model import Caller
from watchd.providers.presence import Claim, Holding, Presence
from watchd.providers.turns import Turns


class Liveness:
    """This base class knows nothing, which is right for an agent that shows no sign of life.

    An answer reflects all that happened before ``as_of``, a monotonic time. Every method blocks.
    """

    #: ``presence`` can tell that a session's process has ended, so `exit` can be waited for.
    sees_exits = False
    #: ``presence`` can tell that a session waits for a person, so `blocked` can be waited for.
    sees_prompts = False

    def __init__(self, folder: str) -> None:
        #: The folder that changes when a process takes or leaves a session.
        self.folder = folder

    def unseen_because(self, session_id: str) -> str | None:
        """Why that session's exit and prompts cannot be seen, though the agent's can be."""
        return None

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        """``prompts`` asks also whether the work in ``turns`` waits for a person, at more cost."""
        return Presence()

    def holders(self, as_of: float) -> Iterator[Holding]:
        """Every live process that is seen to hold a session, with that session."""
        return iter(())

    def held_earlier(self, pid: int, since: float, as_of: float) -> list[str]:
        """The sessions that a process which has ended is known to have taken since that time."""
        return []

    def live_session_ids(self, as_of: float) -> list[str]:
        """The sessions that a process holds, or may hold where processes are hidden."""
        return []

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        """The session in which the caller runs, if it may be one of this agent's."""
        return None

    def holds_for_others(self, pid: int) -> bool:
        """Whether the process is a server that runs sessions for its clients."""
        return False

    def interrupt(self, session_id: str, turn_id: str) -> bool:
        """Has a server that runs sessions for its clients end that turn. False if it cannot."""
        return False

    def tmux_session_of(self, pid: int) -> str | None:
        """The tmux session into which the agent has moved itself, for a holder that has."""
        return None

    def opening_dialog(self, pids: Sequence[int], directory: str) -> str | None:
        """What a terminal that has no session is asking, if the agent's settings show that."""
        return None
