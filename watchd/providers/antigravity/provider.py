"""Where Antigravity keeps its conversations. Its three programs differ only in their roots."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import ClassVar

from watchd import next_steps
from watchd.model import END_CONDITIONS, Condition, Details
from watchd.providers.antigravity import database, sidecars
from watchd.providers.antigravity.decoder import AntigravityDecoder
from watchd.providers.antigravity.steps import AgentStep, StepKind
from watchd.providers.antigravity.transcript import StepTranscript
from watchd.providers.kit.file_provider import first_object, newest_write
from watchd.providers.kit.json_fields import string_at
from watchd.providers.kit.mirrored.copies import DATABASE_SUFFIX, Copy
from watchd.providers.kit.mirrored.provider import MirroredIndexing, MirroredProvider
from watchd.providers.parts.resuming import Resuming, Unresumable
from watchd.providers.parts.waiting import Waiting
from watchd.tail.blobs import is_database
from watchd.tail.globs import globs_in
from watchd.tail.marks import Gap

_TRANSCRIPT = re.compile(r"(.+)/brain/([^/]+)/\.system_generated/logs/transcript(?:_full)?\.jsonl")
_DATABASE = re.compile(r"(.+)/conversations/([^/]+)\.db")
_SIDE_FILE = re.compile(r".+/(?:conversations|annotations)/([^/]+)\.(?:db-wal|pbtxt)")
_LOGS = [".system_generated", "logs"]
_CUT, _UNCUT = "transcript.jsonl", "transcript_full.jsonl"
_FIRST_REPORT_ONLY = (
    "a subagent counts as finished at its first message to the session, so any work that it does "
    "after that cannot be seen"
)
_NO_JOBS = "it has no transcript, so its subagents and background tasks cannot be seen"
_FOLDERS = ("antigravity-cli", "antigravity-ide", "antigravity")


class Antigravity(MirroredProvider):
    """The provider for Antigravity's CLI. A conversation has transcripts, a database, or both."""

    name = "antigravity"
    title = "Antigravity CLI"
    transcript_folders = ("brain", "conversations")
    depths: ClassVar = {"": 0, "brain": 3, "conversations": 0, "annotations": 0, "cache": 0}
    crowded_folders = ("brain",)
    unwatched_paths = (
        sidecars.SUMMARIES,
        f"{sidecars.SUMMARIES}-wal",
        sidecars.LATEST,
        "annotations",
    )
    decoder = AntigravityDecoder
    rounding_seconds = 1.0
    folder_name: ClassVar[str] = "antigravity-cli"

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self.indexing = _AntigravityIndexing(self)
        self.waiting = _AntigravityWaiting(self)
        self.resuming = _AntigravityResuming(self)

    def enters(self, folder: str) -> bool:
        """Beside the logs lie any number of a conversation's artefacts."""
        _, *below = folder.removeprefix(f"{self.root}/brain/").split("/")
        return below == _LOGS[: len(below)]

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        if not (found := _in_layout(path)):
            return None
        folder = os.path.basename(found[1])
        # A copy of a root may have any name, but other programs have `conversations` too.
        is_copy = folder not in _FOLDERS and found.re is _TRANSCRIPT
        is_own = folder == cls.folder_name or (is_copy and cls is Antigravity)
        return (found[1], found[2]) if is_own else None

    def session_at(self, path: str) -> str | None:
        found = _in_layout(path)
        return found[2] if found else None

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        if path.endswith(DATABASE_SUFFIX):
            fits = is_database(path) and database.is_conversation(path)
        else:
            fits = {"step_index", "source", "type"} <= first_object(path).keys()
        found = _in_layout(path)
        session_id = found[2] if found else os.path.basename(path).partition(".")[0]
        return session_id if fits and session_id else None

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        name = path.removeprefix(f"{self.root}/").removesuffix("-wal")
        if name in (sidecars.SUMMARIES, sidecars.LATEST):
            return None
        found = _SIDE_FILE.fullmatch(path)
        return {found[1]} if found else super().sessions_affected_by(path)

    def _open(self, path: str) -> Copy[AgentStep]:
        kind = database.StepDatabase if path.endswith(DATABASE_SUFFIX) else StepTranscript
        return kind(path)

    def _rank(self, path: str) -> tuple[int, int]:
        return path.endswith(DATABASE_SUFFIX), not path.endswith(_UNCUT)

    def sidecar_details(self, session_id: str) -> Details:
        listed, path = sidecars.summary_of(self.root, session_id), self.database_of(session_id)
        stored = database.details_of(path) if path else Details()
        directory = sidecars.latest_in(self.root, session_id) or listed.cwd or stored.cwd
        return Details(
            title=sidecars.annotated_title(self.root, session_id) or listed.title,
            cwd=directory or self._directory_by_steps(session_id),
            model=stored.model,
            parent_id=listed.parent_id,
        )

    def _directory_by_steps(self, session_id: str) -> str | None:
        steps: list[AgentStep] = []
        with suppress(Gap, OSError):
            listings = (copy.listing().items for copy in self._copies_of(session_id))
            steps = [item.record for item in next(filter(None, listings), ()) if item.record]
        first = next((step for step in steps if step.kind is StepKind.PROMPT), None)
        if first and (typed_in := sidecars.typed_in(self.root, first.text, first.at)):
            return typed_in
        used = (string_at(arguments, "Cwd") for step in steps for _, arguments in step.calls)
        return next(filter(os.path.isabs, used), None)

    def _side_version(self, session_id: str) -> object:
        return (
            newest_write([sidecars.annotation_of(self.root, session_id)]),
            sidecars.summary_of(self.root, session_id),
            sidecars.latest_in(self.root, session_id),
        )

    def _own_folders(self, session_id: str) -> Iterable[str]:
        return [os.path.join(self.root, "brain", session_id, *_LOGS)]


class _AntigravityIndexing(MirroredIndexing):
    has_ids_from_text = True
    omission = re.compile(r"\s*<truncated [0-9]+ \w+>\s*")

    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        if directory is None:
            shared = globs_in(os.path.dirname(self.provider.root), "GEMINI.md", "AGENTS.md")
            return [] if self.provider.is_standalone else shared
        rules = ".agent/rules/*.md", ".agents/rules/*.md"
        return globs_in(directory, "AGENTS.md", "GEMINI.md", *rules)


class _AntigravityWaiting(Waiting[Antigravity]):
    def subagents_wrote_at(self, session_id: str, jobs: Collection[str]) -> float:
        subagents = sidecars.children_of(self.provider.root, session_id)
        return max(map(self.provider.written_at, subagents), default=0.0)

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        if not END_CONDITIONS.isdisjoint(conditions):
            yield (
                "Antigravity records neither an interrupt nor a fatal error, so such a turn ends "
                "only at the next prompt. Set a timeout, or add `--stalled`"
            )
        names = {os.path.basename(path) for path in self.provider.files.get(session_id, ())}
        if Condition.DONE in conditions or Condition.IDLE in conditions:
            yield _FIRST_REPORT_ONLY if names & {_CUT, _UNCUT} else _NO_JOBS
        if _CUT in names and _UNCUT not in names and Condition.PHRASE in conditions:
            yield "its transcript leaves out the middle of a long message, and any phrase in that"


class _AntigravityResuming(Resuming[Antigravity]):
    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        if self.provider.name != Antigravity.name:
            raise Unresumable(
                f"No command resumes this conversation. Open it in {self.provider.title}."
            )
        older = f"{self.provider.root}/conversations/{session_id}.pb"
        if self.provider.is_standalone or not (
            self.provider.database_of(session_id) or os.path.exists(older)
        ):
            raise Unresumable(
                "The CLI's store does not have this conversation, so `agy` would start a new one. "
                "Read it with `ccwatch show`."
            )
        if fork:
            raise Unresumable(
                f"`agy` has no flag that forks a conversation. {next_steps.NO_FORK()}"
            )
        return "agy", "--conversation", session_id


class AntigravityIde(Antigravity):
    """The provider for Antigravity's editor."""

    name = "antigravity-ide"
    title = "Antigravity IDE"
    folder_name = "antigravity-ide"


class AntigravityDesktop(Antigravity):
    """The provider for Antigravity's desktop program."""

    name = "antigravity-desktop"
    title = "Antigravity"
    folder_name = "antigravity"


def _in_layout(path: str) -> re.Match[str] | None:
    return _TRANSCRIPT.fullmatch(path) or _DATABASE.fullmatch(path)
