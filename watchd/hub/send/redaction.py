"""What may leave this machine, and in what form. Every text that is sent passes through here."""

import os
import re
import subprocess
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.hub.membership import Membership
from watchd.hub.payloads import SentEvent, SessionKey
from watchd.hub.send.pruned_text import PrunedText
from watchd.index.storage.writing import title_identity
from watchd.masking import mask
from watchd.model import Background, Denial, Details
from watchd.system import kernel
from watchd.tail.marks import Gap
from watchd.tail.records import scrub
from watchd.util.projects import ProjectFilter, project_of
from watchd.util.stat_key import stat_key
from watchd.watch.cursor import HUB_PREFIX

MAX_CHARACTERS = 8 << 20
_ID_CHARACTERS = 500
_GIT_SECONDS = 5.0
_SCP_FORM = re.compile(r"(?:.*@)?([^/@:]+):(.*)")


def redact(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Masked before it is cut, since half a secret is not recognised. PostgreSQL refuses NUL."""
    return scrub(mask(text, 0, min(limit, len(text))))


def redact_optional(text: str | None) -> str | None:
    return text and redact(text)


def redact_name(name: str | None, pruned: PrunedText) -> str | None:
    return redact(name) if name and title_identity(name) not in pruned.identities else None


def text_size(event: SentEvent) -> int:
    """The characters in those fields of the event that can be long."""
    texts = [event.excerpt or "", event.failure.message if event.failure else ""]
    texts += [x.command for x in event.background] + [x.summary for x in event.denied]
    return sum(map(len, (*texts, *event.files_changed)))


def redact_event(event: SentEvent, host: str, key: SessionKey, pruned: PrunedText) -> SentEvent:
    def listed(text: str) -> str:
        return redact(text) if pruned.spares(text) else ""

    def said(text: str) -> str:
        return "" if text in pruned.texts else redact(text)

    failure = event.failure and replace(event.failure, message=said(event.failure.message))
    # A call may give a path from any folder.
    paths = [each for each in event.files_changed if pruned.spares(os.path.basename(each))]
    jobs = (Background(x.kind, listed(x.description), listed(x.command)) for x in event.background)
    is_pruned = event.excerpt in pruned.texts
    is_cut = len(event.excerpt or "") > MAX_CHARACTERS or len(paths) < len(event.files_changed)
    return replace(
        event,
        host=host,
        project_key=key.project_key,
        name=redact_name(event.name, pruned),
        turn_id=event.turn_id and scrub(event.turn_id),
        reason=redact_optional(event.reason),
        failure=failure,
        background=tuple(jobs),
        files_changed=tuple(map(redact, paths)),
        denied=tuple(Denial(redact(x.tool), listed(x.summary)) for x in event.denied),
        excerpt=None if is_pruned else redact_optional(event.excerpt),
        truncated=event.truncated or is_pruned or is_cut,
    )


def is_project_shared(membership: Membership, directory: str | None, project: str | None) -> bool:
    """Under `--only`, a session whose directory is not known is not shared."""
    wanted = (
        ProjectFilter((each, kernel.real_path(each)), None)
        if os.path.isabs(each)
        else ProjectFilter((), each)
        for each in membership.only
    )
    return not membership.only or any(each.admits(directory, project) for each in wanted)


def session_key(
    membership: Membership, session_id: str, provider: str, details: Details
) -> SessionKey | None:
    """None for a session that is not to be sent. Blocks."""
    project = details.cwd and project_of(details.cwd)
    is_storable = len(session_id) <= _ID_CHARACTERS and scrub(session_id) == session_id
    is_shared = is_project_shared(membership, details.cwd, project)
    if session_id.startswith(HUB_PREFIX) or not (is_storable and is_shared):
        return None
    texts = details.cwd, project, project and project_key_of(project), details.parent_id
    return SessionKey(session_id, provider, *map(redact_optional, texts))


def origin_of(session: SessionRef) -> Details:
    """A session belongs where it began, as in the index, wherever it has gone since. Blocks."""
    details = session.provider.details(session.id)
    with suppress(Gap, OSError):
        located, _ = session.provider.reader(session.id).scan()
        found = (x for each in located for x in each.entries if isinstance(x, Details) and x.cwd)
        return replace(details, cwd=next(found, details).cwd)
    return details


def project_key_of(project: str) -> str | None:
    """Blocks."""
    with suppress(OSError, ValueError):
        config = os.path.join(project, ".git", "config")
        return _key_in(config, stat_key(os.stat(config)))
    return None


@lru_cache(maxsize=1024)
def _key_in(config: str, _version: object) -> str | None:
    command = ["git", "config", "--null", "--file", config, "--get-regexp", r"^remote\..*\.url$"]
    try:
        found = subprocess.run(command, cwd="/", capture_output=True, timeout=_GIT_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    pairs = [each.partition("\n")[::2] for each in os.fsdecode(found.stdout).split("\0") if each]
    pairs.sort(key=lambda pair: pair[0] != "remote.origin.url")
    return key_of_remote(pairs[0][1]) if pairs else None


def key_of_remote(url: str) -> str | None:
    """The host and path, such as github.com/me/app. A folder means nothing elsewhere."""
    if "://" in url:
        scheme, _, rest = url.partition("://")
        parts = urlsplit(f"{scheme}://{rest.rpartition('@')[2]}")
        host, path = parts.hostname, parts.path
    elif found := _SCP_FORM.fullmatch(url):
        host, path = found[1].lower(), found[2]
    else:
        return None
    return f"{host}/{path.strip('/').removesuffix('.git')}" if host else None
