"""What a provider's optional parts know of it. They cannot import it, since it imports them."""

from collections.abc import Mapping
from typing import Generic, Protocol, TypeVar

from watchd.model import Details
from watchd.providers.parts.liveness import Liveness
from watchd.providers.reading import Reader


class _Provider(Protocol):
    title: str
    root: str
    is_standalone: bool

    def __init__(self, root: str, standalone_id: str | None = None) -> None: ...
    @property
    def liveness(self) -> Liveness: ...
    @classmethod
    def standalone_id_of(cls, path: str) -> str | None: ...
    @property
    def files(self) -> Mapping[str, tuple[str, ...]]: ...
    def refresh(self, as_of: float, session_id: str | None = None) -> None: ...
    def reader(self, session_id: str) -> Reader: ...
    def sidecar_details(self, session_id: str) -> Details: ...


ProviderT_co = TypeVar("ProviderT_co", bound=_Provider, covariant=True)


class ProviderPart(Generic[ProviderT_co]):
    """A part that works from what its provider has found."""

    def __init__(self, provider: ProviderT_co) -> None:
        self.provider = provider
