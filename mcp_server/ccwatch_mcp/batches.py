"""JSON-RPC batches, which protocol 2025-03-26 allows and the SDK does not take.

The relay sends a batch's members one by one, and gathers their answers here.
"""

from collections.abc import Iterable


class Batches:
    """The batches that have a request still to be answered. A key is a request's id as JSON."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[set[str], list[bytes]]] = {}

    def open(self, keys: Iterable[str]) -> None:
        unanswered = set(keys)
        self._open |= dict.fromkeys(unanswered, (unanswered, []))

    def settle(self, key: str, answer: bytes) -> bytes:
        """What to send now, if anything. A cancelled request has an empty ``answer``."""
        if key not in self._open:
            return answer
        unanswered, answers = self._open.pop(key)
        unanswered.remove(key)
        if answer:
            answers.append(answer)
        return b"[%b]" % b",".join(answers) if answers and not unanswered else b""
