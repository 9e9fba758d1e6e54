"""The tools for bookmarks."""

from mcp.types import ToolAnnotations
from pydantic import Field

from ccwatch_mcp.arguments import Arguments, Names, Text
from ccwatch_mcp.calls import BOUNDED, READS, Call, Json, Tool, adds, paged
from ccwatch_mcp.index_tools import Offset

_BOOKMARK = "The bookmarked session: its id, a prefix of 6+ characters, its title, or self."
_DELETES = ToolAnnotations(
    read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False
)


class SaveArguments(Arguments):
    session_id: str | None = Field(None, description="By default yours, else the latest in cwd.")
    tags: Names = Field([], description="Added to those that it has.")
    cwd: str | None = Field(None, description="The directory whose latest session is meant.")
    summary: Text | None = Field(None, description="A few sentences by which to find it again.")


class FitArguments(Arguments):
    query: Text | None = Field(None, description="Words in the title, summary, tags or directory.")
    tag: str | None = Field(None, description="Only those with this tag.")


class ListArguments(FitArguments):
    limit: int = Field(20, ge=1, le=1000, description="How many bookmarks.")
    offset: Offset = 0


class OneArguments(Arguments):
    session_id: str = Field(description=_BOOKMARK)


class ShowArguments(OneArguments):
    offset: Offset = 0


class ExportArguments(OneArguments):
    directory: str = Field(description="The other project's directory, which must exist.")
    new_id: bool = Field(False, description="Make it a session of its own. Usually wanted.")
    rewrite_paths: bool = Field(True, description="Also change paths under the old directory.")


class DeleteArguments(FitArguments):
    session_id: str | None = Field(None, description=_BOOKMARK)
    purge: bool = Field(False, description="Remove the saved files too. It cannot be undone.")
    confirm: bool = Field(False, description="Without it, a tag or query only shows what would go.")


def _params(given: Arguments) -> Json:
    fields = {key: value for key, value in given.model_dump().items() if value not in (None, "")}
    named = {"session" if key == "session_id" else key: value for key, value in fields.items()}
    return named | {"manner": BOUNDED}


async def _save(call: Call, given: SaveArguments) -> Json:
    return await call.ask("save_bookmark", **_params(given))


async def _list(call: Call, given: ListArguments) -> Json:
    return paged(await call.ask("bookmarks", **_params(given)))


async def _show(call: Call, given: ShowArguments) -> Json:
    return paged(await call.ask("bookmark", **_params(given) | {"session": given.session_id}))


async def _restore(call: Call, given: OneArguments) -> Json:
    return await call.ask("restore_bookmark", session=given.session_id, manner=BOUNDED)


async def _export(call: Call, given: ExportArguments) -> Json:
    params = _params(given) | {"session": given.session_id, "directory": given.directory}
    return await call.ask("export_bookmark", attempt=call.id, at=call.at, **params)


async def _delete(call: Call, given: DeleteArguments) -> Json:
    params = _params(given)
    remove = params.pop("confirm") or "session" in params
    result = await call.ask("delete_bookmarks", remove=remove, attempt=call.id, **params)
    if remove or not result["total"]:
        return result
    advice = f"Nothing was deleted. To delete all {result['total']}, call again with confirm=true."
    return result | {"next": advice}


TOOLS = {
    "save_bookmark": Tool(
        "Keep a copy of a session, by default yours, so that it outlives the agent's clean-up of "
        "old transcripts. Saving again brings the copy up to date, and loses nothing of it.",
        SaveArguments,
        adds(idempotent=True),
        _save,
    ),
    "list_bookmarks": Tool(
        "List saved sessions, the last saved first, each with its summary, tags and resume "
        "command. transcript_gone means that it must be restored before it is resumed, "
        "conversation_only that it can be read but not restored, and behind that the saved copy "
        "lacks later messages.",
        ListArguments,
        READS,
        _list,
    ),
    "show_bookmark": Tool(
        "Show a saved session's summary, directory, branch, counts and the files that it touched. "
        "get_session_messages reads its conversation.",
        ShowArguments,
        READS,
        _show,
    ),
    "restore_bookmark": Tool(
        "Put a saved session's missing files back in its agent's folder, and give the command "
        "with which the user resumes it. It overwrites nothing.",
        OneArguments,
        adds(idempotent=True),
        _restore,
    ),
    "export_bookmark": Tool(
        "Copy a saved session so that it can be resumed in another project. It adds a transcript "
        "in the agent's own folder, and writes nothing in the project.",
        ExportArguments,
        adds(idempotent=False),
        _export,
    ),
    "delete_bookmark": Tool(
        "Delete one bookmark, or all with a tag or query. The agent's own transcript stays, and "
        "so do the saved files unless purge is true.",
        DeleteArguments,
        _DELETES,
        _delete,
    ),
}
