"""The file of a session that one of the user's globs matches."""

from collections.abc import Iterable

from watchd.errors import InvalidArgument
from watchd.providers.base import Provider
from watchd.providers.kit.export import SessionFiles, standalone_among


class CustomFiles(SessionFiles):
    def __init__(self, provider: Provider, kind: type[Provider]) -> None:
        super().__init__(provider)
        self._kind = kind

    def copy_under(self, folder: str, paths: Iterable[str], session_id: str) -> Provider:
        return standalone_among(self._kind, paths, session_id)

    def check_movable(self) -> None:
        raise InvalidArgument(
            f"ccwatch does not know where {self.provider.title} wants a session of another "
            "directory. `ccwatch bookmark restore` puts this one back where it was."
        )
