"""What goes between a process and its workers, as a line of JSON each."""

from msgspec import Struct


class Embed(Struct, tag=True):
    """Embed the newest messages that have no vectors, for about a second."""


class Trial(Struct, tag=True):
    """Only check that the model works."""


class Prepare(Struct, tag=True):
    """``Nearest`` will follow for this text. It gets no reply."""

    text: str


class Nearest(Struct, tag=True):
    """Find the passages that are nearest to a text, among those that pass the filters."""

    text: str
    count: int
    documents: list[int] | None
    #: A range of keys.
    keys: tuple[int, int]
    role: str | None
    after: float | None
    before: float | None


class Compare(Struct, tag=True):
    """Compare a text with those passages."""

    text: str
    passages: list[int]


SimilarityRequest = Prepare | Nearest | Compare
WorkerRequest = Embed | Trial | SimilarityRequest


class ModelReply(Struct, omit_defaults=True):
    """The answer to any request but ``Prepare``."""

    #: Cosines, by the id of their passage.
    similarities: dict[int, float] = {}
