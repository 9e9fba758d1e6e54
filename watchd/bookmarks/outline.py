"""What a saved transcript says of itself: a title, a summary, counts and the files it touched."""

import os

from msgspec.structs import replace

from watchd.index.storage.entries import TextEntry, role_of
from watchd.index.storage.schema import Role
from watchd.masking import mask
from watchd.model import Compaction, Details, Prompt, ToolCall, Usage
from watchd.providers.base import Provider
from watchd.providers.kit.compaction import without_boilerplate
from watchd.providers.kit.decoding import with_sidecar
from watchd.providers.kit.portable import PortableTranscript
from watchd.providers.peer_message import unframed
from watchd.providers.reading import entries_in
from watchd.store.bookmarks import Bookmark, Outline
from watchd.store.workers import WorkerStore
from watchd.tail.records import scrub
from watchd.util.display.titles import title_line
from watchd.util.projects import project_of

_PROMPT_CHARACTERS, _COMPACTION_CHARACTERS = 400, 1200
_FILES_KEPT = 1000
_LONGEST_PATH = 4096


def outline_of(
    provider: Provider, session_id: str, beside: Details, earlier: Outline | None
) -> Outline:
    """``beside`` is from files that all sessions share, and that are not saved. Blocks."""
    reader, session_files = provider.reader(session_id), provider.session_files()
    compaction, first_prompts = "", dict[bool, str]()
    count, latest = 0, 0.0
    usages: dict[str, Usage] = {}
    touched: dict[str, None] = {}
    for entry in entries_in(reader):
        if isinstance(entry, Usage):
            usages[entry.id] = entry
        elif isinstance(entry, ToolCall):
            touched |= dict.fromkeys(session_files.touched_by(entry))
        elif isinstance(entry, TextEntry) and role_of(entry) is not Role.TOOL:
            if isinstance(entry, Compaction) or entry.text.strip():
                count += 1
            latest = max(latest, entry.at or 0)
            if isinstance(entry, Compaction):
                compaction = entry.text or compaction
            elif isinstance(entry, Prompt) and entry.text.strip():
                first_prompts.setdefault(entry.by_user, unframed(entry.text).text.strip())
    first_prompt = first_prompts.get(True) or first_prompts.get(False, "")
    details = with_sidecar(reader.details, beside)
    cwd = details.cwd or (earlier.cwd if earlier else None)
    paths = (os.path.normpath(os.path.join(cwd or "", x)) for x in touched if x)
    title = title_line(details.name or details.title or "", masks=True)
    task = title_line(details.title or first_prompt, masks=True) if details.name else None
    if earlier and not title:
        title, task = earlier.given_title, earlier.task
    parts = (
        title,
        _cut(without_boilerplate(compaction), _COMPACTION_CHARACTERS),
        _cut(first_prompt, _PROMPT_CHARACTERS),
    )
    return Outline(
        title=title or title_line(first_prompt, masks=True),
        summary="\n\n".join(dict.fromkeys(filter(None, parts))),
        given_title=title,
        task=task,
        cwd=cwd,
        project=cwd and scrub(project_of(cwd)),
        branch=details.branch and details.branch[:_PROMPT_CHARACTERS],
        parent_id=details.parent_id,
        updated_at=latest or provider.written_at(session_id) or None,
        message_count=count,
        input_tokens=sum(each.input_tokens for each in usages.values()),
        output_tokens=sum(each.output_tokens for each in usages.values()),
        is_transcribed=isinstance(provider, PortableTranscript),
        files_touched=tuple(dict.fromkeys(x[:_LONGEST_PATH] for x in paths))[:_FILES_KEPT],
    )


def with_plain_summary(bookmark: Bookmark) -> Bookmark:
    """An outline that version 0.1.0 stored may have a compaction's boilerplate in its summary."""
    parts = map(without_boilerplate, bookmark.outline.summary.split("\n\n"))
    summary = "\n\n".join(" ".join(part.split()) for part in parts if part.strip("…"))
    return replace(bookmark, outline=replace(bookmark.outline, summary=summary))


def with_worker_name(bookmark: Bookmark, workers: WorkerStore) -> Bookmark:
    """It is shown and never stored, since the name can pass to another worker."""
    if not (name := workers.name_of(bookmark.session_id)):
        return bookmark
    about = bookmark.outline
    return replace(bookmark, outline=replace(about, title=name, task=about.task or about.title))


def _cut(text: str, most: int) -> str:
    return " ".join(mask(text, 0, most).split()) + ("…" if len(text) > most else "")
