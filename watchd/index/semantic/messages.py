"""What goes between a process and its workers, as a line of JSON each."""

from msgspec import Struct


class Embed(Struct, tag=True):
    """The newest messages that have no vectors, for about a second."""


class Trial(Struct, tag=True):
    """Only whether the model works."""


class Prepare(Struct, tag=True):
    """``Nearest`` will follow for this text. It gets no reply."""

    text: str


class Nearest(Struct, tag=True):
    text: str
    count: int
    documents: list[int] | None
    #: A range of keys.
    keys: tuple[int, int]
    role: str | None
    after: float | None
    before: float | None


class Compare(Struct, tag=True):
    text: str
    passages: list[int]


SimilarityRequest = Prepare | Nearest | Compare
WorkerRequest = Embed | Trial | SimilarityRequest


class ModelReply(Struct, omit_defaults=True):
    #: Cosines, by the id of their passage.
    similarities: dict[int, float] = {}
