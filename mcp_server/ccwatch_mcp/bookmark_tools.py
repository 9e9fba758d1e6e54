"""The tools for bookmarks."""

from dataclasses import replace

from pydantic import Field

from ccwatch_mcp.advice import with_next, with_paging
from ccwatch_mcp.arguments import Arguments, derive
from ccwatch_mcp.tool import DELETES, READS, Tool, ToolContext, ToolResult, adds, plain_tool
from watchd.api import bookmarks


class _DeleteExtras(Arguments):
    confirm: bool = Field(False, description="Without it, a tag or query only shows what would go.")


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
        "Keep a copy of a session, by default yours, so that it outlives the agent's clean-up of "
        "old transcripts. Saving again brings the copy up to date, and loses nothing of it.",
        bookmarks.BookmarkSave,
        adds(idempotent=True),
        without=["untag"],
    ),
    "list_bookmarks": plain_tool(
        "List saved sessions, the last saved first, each with its summary, tags and resume "
        "command. transcript_gone means that it must be restored before it is resumed, "
        "conversation_only that it can be read but not restored, and behind that the saved copy "
        "lacks later messages.",
        bookmarks.BookmarkList,
        READS,
        with_paging,
        without=["deleted"],
        defaults={"limit": 20},
    ),
    "show_bookmark": plain_tool(
        "Show a saved session's summary, directory, branch, counts and the files that it touched. "
        "get_session_messages reads its conversation.",
        bookmarks.BookmarkShow,
        READS,
        with_paging,
    ),
    "restore_bookmark": plain_tool(
        "Put a saved session's missing files back in its agent's folder, and give the command "
        "with which the user resumes it. It overwrites nothing.",
        bookmarks.BookmarkRestore,
        adds(idempotent=True),
    ),
    "export_bookmark": Tool(
        "Copy a saved session so that it can be resumed in another project. It adds a transcript "
        "in the agent's own folder, and writes nothing in the project.",
        derive(bookmarks.BookmarkExport),
        adds(idempotent=False),
        _export,
    ),
    "delete_bookmark": Tool(
        "Delete one bookmark, or all with a tag or query. The agent's own transcript stays, and "
        "so do the saved files unless purge is true.",
        derive(bookmarks.BookmarkDelete, extras=_DeleteExtras, without=["remove"]),
        DELETES,
        _delete,
    ),
}
