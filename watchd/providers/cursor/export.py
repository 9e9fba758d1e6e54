"""The files of a Cursor chat."""

from collections.abc import Iterator

from watchd.providers.kit.export import SessionFiles


class CursorFiles(SessionFiles):
    """A chat is its own copies and its subagents' transcripts."""

    def companions(self, session_id: str) -> Iterator[str]:
        """Its subagents' transcripts, to any depth."""
        family = [session_id]
        for parent in family:
            for other, paths in self.provider.files.items():
                own = [path for path in paths if f"/{parent}/subagents/" in path]
                if own and other not in family:
                    family.append(other)
                    yield from own
