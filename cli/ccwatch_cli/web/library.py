"""Saved sessions, and those that could be."""

import secrets
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import wraps

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ccwatch_cli.history.output import counted
from ccwatch_cli.web.asking import BRIEF, add_states, ask, number, resumption, text
from ccwatch_cli.web.rendering import render, segment
from watchd.client.connection import Json
from watchd.errors import InvalidArgument

PAGE = 25
_KEPT_NOTICES = 100
_PREVIEW = {"last": 2, "characters": 700}

Form = dict[str, str]
Action = Callable[[Request, str, Form], Awaitable[Json]]


class Notices(OrderedDict[str, Json]):
    """What an action has to tell the next page. In its address, any link could put words there."""

    def add(self, notice: Json) -> str:
        self[key := secrets.token_hex(6)] = notice
        if len(self) > _KEPT_NOTICES:
            self.popitem(last=False)
        return key


async def saved(request: Request) -> Response:
    filters = {"query": text(request, "q"), "tag": text(request, "tag")}
    listed = await ask(request, "bookmarks", **filters, **_paging(request))
    chosen = {}
    if session := request.path_params.get("session"):
        chosen["chosen"] = bookmark = await ask(request, "bookmark", session=session)
        chosen["resume"] = await resumption(request, bookmark["session_id"])
    return await render(request, "saved", listed=listed, page_size=PAGE, **chosen)


async def available(request: Request) -> Response:
    where = {"project": text(request, "project")}
    listed = await ask(
        request, "sessions", where=where, unsaved=True, manner=BRIEF, **_paging(request)
    )
    await add_states(request, listed["sessions"])
    chosen = {}
    if session := request.path_params.get("session"):
        shown = await ask(request, "messages", session=session, wanted=_PREVIEW, manner=BRIEF)
        chosen = {"chosen": shown["session"], "preview": shown["messages"]}
        chosen["resume"] = await resumption(request, shown["session"]["session_id"])
    return await render(request, "available", listed=listed, page_size=PAGE, **chosen)


def _paging(request: Request) -> Json:
    return {"limit": PAGE, "offset": number(request, "offset") or 0}


def _notice(outcome: str, result: Json) -> Json:
    return {"text": outcome, "warnings": result.get("warnings", [])}


def _attempt() -> Json:
    """If the daemon dies, the call is repeated to the next, which must not act twice."""
    return {"attempt": secrets.token_hex(16)}


def _action(act: Action) -> Callable[[Request], Awaitable[Response]]:
    """It ends in a redirect, so that reloading the page repeats nothing."""

    @wraps(act)
    async def endpoint(request: Request) -> Response:
        session = request.path_params["session"]
        async with request.form(max_files=0, max_fields=10) as fields:
            form = {name: str(value).strip() for name, value in fields.items()}
        notice = await act(request, session, form)
        path = notice.get("path", f"/saved/{segment(session)}")
        return RedirectResponse(f"{path}?notice={request.state.notices.add(notice)}", 303)

    return endpoint


@_action
async def save(request: Request, session: str, form: Form) -> Json:
    tags = [tag for each in form.get("tags", "").split(",") if (tag := each.strip())]
    result = await ask(request, "save_bookmark", session=session, tags=tags)
    return _notice("Saved. This copy outlasts the agent's clean-up.", result)


@_action
async def restore(request: Request, session: str, _: Form) -> Json:
    result = await ask(request, "restore_bookmark", session=session)
    count = len(result["restored"])
    return _notice(
        f"Restored {counted(count, 'file')}." if count else "Nothing was missing.", result
    )


@_action
async def export(request: Request, session: str, form: Form) -> Json:
    if not (directory := form.get("directory", "")).startswith(("/", "~")):
        raise InvalidArgument("Give the directory's whole path, starting with / or ~.")
    how = {"new_id": "new_id" in form, "rewrite_paths": "keep_paths" not in form}
    exported = await ask(
        request,
        "export_bookmark",
        session=session,
        directory=directory,
        at=time.time(),
        **how,
        **_attempt(),
    )
    return _notice(f"Exported to {exported['cwd']}.", exported) | {
        "line": exported["resume_command"]
    }


@_action
async def delete(request: Request, session: str, form: Form) -> Json:
    purge = "purge" in form
    await ask(request, "delete_bookmarks", session=session, purge=purge, remove=True, **_attempt())
    what = "The bookmark and its saved files are" if purge else "The bookmark is"
    return {"text": f"{what} deleted.", "path": "/saved"}
