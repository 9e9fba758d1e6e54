"""The tools for bookmarks."""

from dataclasses import replace

from pydantic import Field

from ccwatch_mcp.arguments import Arguments, derive
from ccwatch_mcp.tool import (
    DELETES,
    READS,
    Tool,
    ToolContext,
    ToolResult,
    adds,
    with_next,
    with_paging,
)
from watchd.api.bookmarks import (
    BookmarkDelete,
    BookmarkExport,
    BookmarkList,
    BookmarkRestore,
    BookmarkSave,
    BookmarkShow,
)


class _DeleteExtras(Arguments):
    confirm: bool = Field(False, description="Without it, a tag or query only shows what would go.")


async def _save(call: ToolContext, given: Arguments) -> ToolResult:
    return await call.send(given.as_request(BookmarkSave))


async def _list(call: ToolContext, given: Arguments) -> ToolResult:
    listed = await call.send(given.as_request(BookmarkList))
    return with_paging(listed, listed.get("next_offset"))


async def _show(call: ToolContext, given: Arguments) -> ToolResult:
    shown = await call.send(given.as_request(BookmarkShow))
    return with_paging(shown, shown.get("next_offset"))


async def _restore(call: ToolContext, given: Arguments) -> ToolResult:
    return await call.send(given.as_request(BookmarkRestore))


async def _export(call: ToolContext, given: Arguments) -> ToolResult:
    return await call.send(replace(given.as_request(BookmarkExport), at=call.at))


async def _delete(call: ToolContext, given: _DeleteExtras) -> ToolResult:
    delete = given.as_request(BookmarkDelete)
    remove = given.confirm or delete.session is not None
    result = await call.send(replace(delete, remove=remove))
    step = f"Nothing was deleted. To delete all {result['total']}, call again with confirm=true."
    return with_next(result, step if result["total"] and not remove else None)


TOOLS = {
    "save_bookmark": Tool(
        "Keep a copy of a session, by default yours, so that it outlives the agent's clean-up of "
        "old transcripts. Saving again brings the copy up to date, and loses nothing of it.",
        derive(BookmarkSave, without=["untag"]),
        adds(idempotent=True),
        _save,
    ),
    "list_bookmarks": Tool(
        "List saved sessions, the last saved first, each with its summary, tags and resume "
        "command. transcript_gone means that it must be restored before it is resumed, "
        "conversation_only that it can be read but not restored, and behind that the saved copy "
        "lacks later messages.",
        derive(BookmarkList, defaults={"limit": 20}),
        READS,
        _list,
    ),
    "show_bookmark": Tool(
        "Show a saved session's summary, directory, branch, counts and the files that it touched. "
        "get_session_messages reads its conversation.",
        derive(BookmarkShow),
        READS,
        _show,
    ),
    "restore_bookmark": Tool(
        "Put a saved session's missing files back in its agent's folder, and give the command "
        "with which the user resumes it. It overwrites nothing.",
        derive(BookmarkRestore),
        adds(idempotent=True),
        _restore,
    ),
    "export_bookmark": Tool(
        "Copy a saved session so that it can be resumed in another project. It adds a transcript "
        "in the agent's own folder, and writes nothing in the project.",
        derive(BookmarkExport),
        adds(idempotent=False),
        _export,
    ),
    "delete_bookmark": Tool(
        "Delete one bookmark, or all with a tag or query. The agent's own transcript stays, and "
        "so do the saved files unless purge is true.",
        derive(BookmarkDelete, extras=_DeleteExtras, without=["remove"]),
        DELETES,
        _delete,
    ),
}
