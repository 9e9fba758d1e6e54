"""The actions of the forms that change the library."""

from starlette.requests import Request

from ccwatch_cli.display import counted
from ccwatch_cli.views.tags import change_to, tags_in
from ccwatch_cli.web.pages.fetching import call
from ccwatch_cli.web.pages.forms import Form, Notice, action
from ccwatch_cli.web.pages.views import ResumeView, caveats_of
from watchd.api import bookmarks as api
from watchd.errors import InvalidArgument


@action
async def save(request: Request, session: str, form: Form) -> Notice:
    saved = await call(request, api.BookmarkSave(session, tags=tags_in(form.get("tags", ""))))
    notice = Notice("Saved. This copy outlasts the agent's clean-up.", caveats_of(saved))
    if "again" in form:
        return notice
    return notice._replace(has_left_list=True, bookmark=saved["session_id"])


@action
async def tags(request: Request, session: str, form: Form) -> Notice:
    if "tags" not in form:
        raise InvalidArgument("Give the field `tags`. An empty one takes all tags off.")
    await call(request, change_to(await call(request, api.BookmarkShow(session)), form["tags"]))
    return Notice("The tags are changed.")


@action
async def restore(request: Request, session: str, _: Form) -> Notice:
    result = await call(request, api.BookmarkRestore(session))
    count = len(result["restored"])
    outcome = f"Restored {counted(count, 'file')}." if count else "Nothing was missing."
    return Notice(outcome, caveats_of(result))


@action
async def export(request: Request, session: str, form: Form) -> Notice:
    if not (directory := form.get("directory", "")).startswith(("/", "~")):
        raise InvalidArgument("Give the directory's whole path, starting with / or ~.")
    new_id, rewrite = "new_id" in form, "keep_paths" not in form
    wanted = api.BookmarkExport(session, directory, new_id=new_id, rewrite_paths=rewrite)
    copy = await call(request, wanted)
    resume = ResumeView(copy["resume_command"]) if copy["resume_command"] else None
    return Notice(f"Exported to {copy['cwd']}.", caveats_of(copy), resume)


@action
async def delete(request: Request, session: str, form: Form) -> Notice:
    purge = "purge" in form
    await call(request, api.BookmarkDelete(session, purge=purge, remove=True))
    if purge:
        return Notice("The bookmark and its saved files are deleted.", has_left_list=True)
    outcome = "The bookmark is deleted. Its files are kept, so it can be brought back."
    return Notice(outcome, has_left_list=True, bookmark=session)


@action
async def undelete(request: Request, session: str, _: Form) -> Notice:
    back = await call(request, api.BookmarkUndelete(session))
    return Notice("The bookmark is back.", has_left_list=True, bookmark=back["session_id"])
