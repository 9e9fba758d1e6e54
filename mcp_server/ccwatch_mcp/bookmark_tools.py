"""The tools for bookmarks."""

from dataclasses import replace

from pydantic import Field

from ccwatch_mcp.advice import with_next, with_paging
from ccwatch_mcp.arguments import Arguments, derive
from ccwatch_mcp.tool import DELETES, READS, Tool, ToolContext, ToolResult, adds, plain_tool
from watchd.api import bookmarks

_SAVE_DESCRIPTIONS = {
    "session": "Default: yours",
    "tags": "Tags to add",
    "cwd": "Or this directory's latest",
    "summary": "To find it by",
}
_EXPORT_DESCRIPTIONS = {
    "directory": "The other project",
    "new_id": "Make it a session of its own. Usually wanted",
    "rewrite_paths": "Change old paths too",
}
_QUERY = {"query": "Words to match"}
_DELETE_DESCRIPTIONS = {**_QUERY, "purge": "Remove the saved files too, for good"}


class _DeleteExtras(Arguments):
    confirm: bool = Field(False, description="Without it, a tag or query only lists")


async def _export(call: ToolContext, given: Arguments) -> ToolResult:
    return await call.send(replace(given.as_request(bookmarks.BookmarkExport), at=call.at))


async def _delete(call: ToolContext, given: _DeleteExtras) -> ToolResult:
    delete = given.as_request(bookmarks.BookmarkDelete)
    remove = given.confirm or delete.session is not None
    result = await call.send(replace(delete, remove=remove))
    step = f"Nothing was deleted. To delete all {result['total']}, call again with confirm=true."
    return with_next(result, step if result["total"] and not remove else None)


TOOLS = {
    "save_bookmark": plain_tool(
        "Save or update a copy of a session, which outlives its transcript.",
        bookmarks.BookmarkSave,
        adds(idempotent=True),
        without=["untag"],
        descriptions=_SAVE_DESCRIPTIONS,
    ),
    "list_bookmarks": plain_tool(
        "List saved sessions. transcript_gone: restore before resuming. conversation_only: cannot "
        "be restored. behind: lacks later messages.",
        bookmarks.BookmarkList,
        READS,
        with_paging,
        without=["deleted"],
        descriptions=_QUERY,
        defaults={"limit": 20},
    ),
    "show_bookmark": plain_tool(
        "Show a saved session's summary and the files it touched.",
        bookmarks.BookmarkShow,
        READS,
        with_paging,
    ),
    "restore_bookmark": plain_tool(
        "Put a saved session's missing files back, so the user can resume it. Overwrites nothing.",
        bookmarks.BookmarkRestore,
        adds(idempotent=True),
    ),
    "export_bookmark": Tool(
        "Copy a saved session to resume it in another project. Writes only in the agent's folder.",
        derive(bookmarks.BookmarkExport, descriptions=_EXPORT_DESCRIPTIONS),
        adds(idempotent=False),
        _export,
    ),
    "delete_bookmark": Tool(
        "Delete one bookmark, or all with a tag or query. The transcript stays.",
        derive(
            bookmarks.BookmarkDelete,
            extras=_DeleteExtras,
            descriptions=_DELETE_DESCRIPTIONS,
            without=["remove"],
        ),
        DELETES,
        _delete,
    ),
}
