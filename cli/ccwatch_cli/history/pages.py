"""Reading a whole session a page at a time, so that no process holds all of it."""

from collections.abc import Iterator
from dataclasses import replace

from watchd.api.history import MessageInfo, Show, ShowResult
from watchd.api.request import Caveats
from watchd.client.calls import BaseClient

_PAGE_BYTES = 2 << 20


class Pages:
    """The messages that a request asks for. Iterate once, and then read the other attributes."""

    def __init__(self, calls: BaseClient, request: Show) -> None:
        self._is_whole = request.last is None and request.around is None
        self._calls = calls
        self._request = replace(request, page_bytes=_PAGE_BYTES) if self._is_whole else request
        self._page = calls.call(self._request)
        self.session = self._page["session"]
        #: The result's ``total``, ``offset`` and ``next_offset``.
        self.place = {key: x for key, x in self._page.items() if isinstance(x, int)}
        self.caveats = Caveats()

    def __iter__(self) -> Iterator[MessageInfo]:
        # A result that comes meanwhile goes under its call, and pushes later messages on.
        seen: set[int] = set()
        while True:
            self._note_caveats(page := self._page)
            yield from (each for each in page["messages"] if each["sequence"] not in seen)
            seen.update(each["sequence"] for each in page["messages"])
            if not (self._is_whole and "next_offset" in page):
                return
            self._page = self._calls.call(self._following(page["next_offset"]))
            self.place["total"] = self._page["total"]
            self.place.pop("next_offset", None)

    def _following(self, offset: int) -> Show:
        return replace(self._request, offset=offset, brief=True)

    def _note_caveats(self, page: ShowResult) -> None:
        if "incomplete" in page:
            self.caveats["incomplete"] = page["incomplete"]
        if warnings := [*self.caveats.get("warnings", ()), *page.get("warnings", ())]:
            self.caveats["warnings"] = list(dict.fromkeys(warnings))
