"""What every form does: it acts once, and leads back to its list with the outcome."""

import re
import secrets
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial, wraps
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

import anyio
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ccwatch_cli.web.pages.views import ResumeView
from ccwatch_cli.web.rendering import segment
from watchd.errors import WatchError

Form = Mapping[str, str]

_KEPT_NOTICES = 100
_LIST_ADDRESS = re.compile(r"https?://[^/]+/(?P<view>saved|available)\b[^?]*(?:\?(?P<query>.*))?")
_LIST_PARAMETERS = ("q", "tag", "deleted", "project", "offset")


class Notice(NamedTuple):
    """The outcome of an action."""

    text: str
    caveats: Sequence[str] = ()
    resume: ResumeView | None = None
    #: The session is no longer in the list that it was chosen from.
    has_left_list: bool = False
    #: The id of a bookmark to link to.
    bookmark: str | None = None
    has_failed: bool = False
    #: The fields of a form that failed, to be shown again.
    typed: Form | None = None


Action = Callable[[Request, str, Form], Awaitable[Notice]]


class Notices(OrderedDict[str, Notice]):
    """Recent outcomes. An address holds only a key, so that no link can put words on a page."""

    def __init__(self) -> None:
        super().__init__()
        self._acting = anyio.Lock()
        self._latest: tuple[object, str] | None = None

    async def of(self, submission: object, act: Callable[[], Awaitable[Notice]]) -> str:
        """The outcome's key. A double click submits the same twice, and gets the first outcome."""
        async with self._acting:
            if self._latest is None or self._latest[0] != submission:
                self[key := secrets.token_hex(6)] = await act()
                self._latest = submission, key
                if len(self) > _KEPT_NOTICES:
                    self.popitem(last=False)
            return self._latest[1]


def form_values(request: Request) -> dict[str, object]:
    """For a template with forms. Each sends ``form_id`` as its field `form`."""
    notice = request.state.notices.get(request.query_params.get("notice"))
    return {"form_id": secrets.token_hex(8), "typed": (notice and notice.typed) or {}}


def action(act: Action) -> Callable[[Request], Awaitable[Response]]:
    """Makes a form's endpoint. It redirects, so that reloading the page repeats nothing."""

    @wraps(act)
    async def endpoint(request: Request) -> Response:
        session, notices = request.path_params["session"], request.state.notices
        async with request.form(max_files=0, max_fields=10) as fields:
            form = {name: str(value).strip() for name, value in fields.items()}
        submission = (request.scope["path"], form) if "form" in form else object()
        key = await notices.of(submission, partial(_attempt, act, request, session, form))
        return RedirectResponse(_way_back(request, session, notices[key], key), 303)

    return endpoint


async def _attempt(act: Action, request: Request, session: str, form: Form) -> Notice:
    try:
        return await act(request, session, form)
    except WatchError as error:
        if "form" not in form:  # A program has sent it, and goes by the status.
            raise
        return Notice(str(error), has_failed=True, typed=form)


def _way_back(request: Request, session: str, notice: Notice, key: str) -> str:
    """Typing changes a page's address and not its forms, so the filter is read from the Referer."""
    view, query, has_left = "saved", [], notice.has_left_list
    if came_from := _LIST_ADDRESS.fullmatch(request.headers.get("referer", "")):
        view = came_from["view"]
        query = [x for x in parse_qsl(came_from["query"] or "") if x[0] in _LIST_PARAMETERS]
    elif notice.bookmark:
        has_left = False
    path = f"/{view}" if has_left else f"/{view}/{segment(session)}"
    return f"{path}?{urlencode([*query, ('notice', key)])}"
