"""Templates, and the filters they use. Every value is escaped unless it is `Markup`."""

import os
import time
from base64 import b64encode
from functools import partial
from hashlib import sha256
from urllib.parse import quote, urlencode

import anyio
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from ccwatch_cli.display import age_of, counted, when
from ccwatch_cli.web import assets, markup
from ccwatch_cli.web.hub_switch import HubSwitch
from watchd.errors import WatchError
from watchd.util.durations import format_duration
from watchd.util.times import parse_time

_STATUS = {"not_found": 404, "read_only": 403, "unavailable": 503}
_RECENT_SECONDS = 14 * 86400


def status_of(error: WatchError) -> int:
    return _STATUS.get(error.code, 400)


async def render(
    request: Request, name: str, status: int = 200, /, **values: object
) -> HTMLResponse:
    query = dict(request.query_params)
    notice = request.state.notices.get(query.pop("notice", None))
    shared = {"view": name, "query": query, "here": partial(_link_here, query), "notice": notice}
    return await anyio.to_thread.run_sync(
        _page, name, status, shared | {"switch": HubSwitch.of(request)} | values
    )


def error_page(request: Request, message: str, status: int) -> HTMLResponse:
    shared = {"view": "error", "notice": None, "switch": HubSwitch.of(request)}
    return _page("error", status, shared | {"message": message, "status": status})


def sign_in_page(query: list[tuple[str, str]], *, was_wrong: bool) -> HTMLResponse:
    """It brings its own style, since the style sheets need the token too."""
    style = _TEMPLATES.get_template("sign_in.css").render()
    values = {"style": Markup(style), "was_wrong": was_wrong, "query": query}
    response = _page("sign_in", 401, values)
    digest = b64encode(sha256(style.encode()).digest()).decode()
    response.headers["WWW-Authenticate"] = "Bearer"
    response.headers["Content-Security-Policy"] = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    )
    return response


def segment(text: str) -> str:
    return quote(text, safe="@", errors="replace")


def _page(name: str, status: int, values: dict[str, object]) -> HTMLResponse:
    html = _TEMPLATES.get_template(f"{name}.html").render(values)
    return HTMLResponse(html.encode(errors="replace"), status)


def _link_here(query: dict[str, str], **changes: object) -> str:
    kept = {key: value for key, value in (query | changes).items() if value}
    return f"?{urlencode(kept, errors='replace')}"


def _ago(at: str) -> str:
    seconds = time.time() - (parse_time(at) or 0)
    if seconds > _RECENT_SECONDS:
        return when(at).partition(" ")[0]
    return "just now" if seconds < 60 else f"{format_duration(seconds)} ago"


def _with_code(message: str) -> Markup:
    """Errors put `backticks` around what to type."""
    parts = enumerate(markup.strip_controls(message).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(x) if n % 2 else x for n, x in parts)


def _finalize(value: object) -> object:
    return "" if value is None else markup.strip_controls(value) if type(value) is str else value


_TEMPLATES = Environment(
    loader=PackageLoader("ccwatch_cli.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["static"] = assets.PREFIX
_TEMPLATES.filters.update(
    age=age_of,
    ago=_ago,
    basename=os.path.basename,
    code=markup.render_code,
    counted=counted,
    diff=markup.render_diff,
    duration=format_duration,
    markdown=markup.render_markdown,
    segment=segment,
    when=when,
    with_code=_with_code,
)
