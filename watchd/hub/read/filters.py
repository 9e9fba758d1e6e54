"""Which of the hub's sessions and messages a request is about."""

from typing import Any, NamedTuple

from watchd.util.projects import ProjectFilter

#: The tables that the conditions speak of.
SESSIONS = """sessions JOIN histories ON histories.session = sessions.id
              JOIN followings ON followings.session = sessions.id
              JOIN hosts ON hosts.name = sessions.host"""
#: What `ps` calls a session. Only one with a name has a task apart from its title.
NAME = "coalesce(status#>>'{glance,name}', given_name)"
TASK = "CASE WHEN given_name IS NULL THEN title ELSE details->>'task' END"
#: The fields of ``Titled``. A title in the table is the name in the transcript, if there is one.
TITLED = f"""jsonb_build_object('title', coalesce(status#>>'{{glance,name}}', title),
    'task', CASE WHEN {NAME} IS NOT NULL THEN {TASK} END)"""

_OF_PROJECT = """(
    project_key = ANY (%(keys)s::text[])
    OR regexp_replace(project_key, '.*/', '') = ANY (%(called)s::text[])
    OR regexp_replace(project, '.*/', '') = ANY (%(called)s::text[])
    OR cwd || '/' ^@ ANY (%(folders)s::text[]) OR project || '/' ^@ ANY (%(folders)s::text[]))"""


class HubFilters(NamedTuple):
    """A request's filters as SQL conditions, whose parameters are in ``values``."""

    project: ProjectFilter | None = None
    #: The project keys that match: the text that was given, and the remote of a checkout here.
    keys: tuple[str, ...] = ()
    provider: str | None = None
    host: str | None = None
    session: int | None = None
    with_subagents: bool = False
    without: str | None = None
    role: str | None = None
    after: float | None = None
    before: float | None = None

    @property
    def values(self) -> dict[str, Any]:
        paths, name, alike = self.project or ProjectFilter((), None)
        called = [name, *alike] if name else []
        folders = [f"{path.rstrip('/')}/" for path in paths]
        own = {"project": None, "keys": list(self.keys), "folders": folders, "called": called}
        return self._asdict() | own

    @property
    def on_sessions(self) -> str:
        children = "(host, parent_id) = (SELECT host, name FROM sessions WHERE id = %(session)s)"
        return _all_given(
            (_OF_PROJECT, self.project),
            ("provider = %(provider)s", self.provider),
            ("host = %(host)s", self.host),
            (f"(id = %(session)s OR {children if self.with_subagents else 'false'})", self.session),
            ("sessions.name <> %(without)s", self.without),
        )

    @property
    def on_session_numbers(self) -> str:
        """The same for a table that has only a `session`."""
        chosen = f"session IN (SELECT id FROM sessions WHERE {self.on_sessions})"
        return "true" if self.on_sessions == "true" else chosen

    @property
    def on_messages(self) -> str:
        return _all_given(
            ("role = %(role)s", self.role),
            ("at >= %(after)s", self.after),
            ("at < %(before)s", self.before),
        )

    @property
    def on_activity(self) -> str:
        return _all_given(
            ("updated_at >= %(after)s", self.after), ("started_at < %(before)s", self.before)
        )


def _all_given(*conditions: tuple[str, object]) -> str:
    return " AND ".join(sql for sql, value in conditions if value is not None) or "true"
