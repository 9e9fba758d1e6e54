"""What a saved transcript says of itself: a title, a summary, counts and the files it touched."""

import os
import re

from watchd.index.storage.entries import TextEntry, role_of
from watchd.index.storage.schema import Role
from watchd.masking import mask
from watchd.model import Compaction, Details, Prompt, ToolCall, Usage
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import with_sidecar
from watchd.providers.kit.portable import PortableTranscript
from watchd.providers.reading import entries_in
from watchd.store.bookmarks import Outline
from watchd.tail.records import scrub
from watchd.util.projects import project_of

_TITLE_CHARACTERS, _PROMPT_CHARACTERS, _COMPACTION_CHARACTERS = 100, 400, 1200
# What an agent puts before a compaction's summary is the same for every session.
_PREAMBLE = re.compile(r"(?s)\A.{0,400}?\nSummary:\s")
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
                first_prompts.setdefault(entry.by_user, entry.text.strip())
    first_prompt = first_prompts.get(True) or first_prompts.get(False, "")
    details = with_sidecar(reader.details, beside)
    cwd = details.cwd or (earlier.cwd if earlier else None)
    paths = (os.path.normpath(os.path.join(cwd or "", x)) for x in touched if x)
    title = details.name or details.title or (earlier and earlier.given_title) or ""
    parts = (
        _cut(title, _TITLE_CHARACTERS),
        _cut(_PREAMBLE.sub("", compaction), _COMPACTION_CHARACTERS),
        _cut(first_prompt, _PROMPT_CHARACTERS),
    )
    return Outline(
        title=_cut(title or first_prompt, _TITLE_CHARACTERS) or None,
        summary="\n\n".join(dict.fromkeys(filter(None, parts))),
        given_title=parts[0] or None,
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


def _cut(text: str, most: int) -> str:
    return " ".join(mask(text, 0, most).split()) + ("…" if len(text) > most else "")
