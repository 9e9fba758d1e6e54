"""Cutting a list to a page that fits in a result, and saying where the next page starts."""

from collections.abc import Iterable
from typing import TypedDict, TypeVar

from watchd.util.result_size import result_bytes
from watchd.util.wire import size_of

T = TypeVar("T")

_OTHER_FIELDS_BYTES = 2 << 10


class NextOffset(TypedDict, total=False):
    """The field by which a result says that more follows. The last page lacks it."""

    next_offset: int


def list_bytes() -> int:
    """How large a bounded result's list may be, which leaves room for its other fields."""
    return result_bytes() - _OTHER_FIELDS_BYTES


def byte_limit(is_bounded: bool, page_bytes: int | None = None) -> int | None:
    return min(list_bytes(), page_bytes or list_bytes()) if is_bounded else page_bytes


def fit_to_bytes(items: Iterable[T], max_bytes: int | None) -> list[T]:
    """The leading items that fit. The first is always kept, so that paging moves on."""
    if max_bytes is None:
        return list(items)
    page: list[T] = []
    for item in items:
        max_bytes -= size_of(item) + len(",")
        if max_bytes < 0 and page:
            break
        page.append(item)
    return page


def next_offset(end: int, total: int) -> NextOffset:
    return {"next_offset": end} if end < total else {}
