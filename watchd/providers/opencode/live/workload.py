"""What OpenCode 2's database says of the work that a server has in hand."""

from typing import NamedTuple

from watchd.providers.opencode.tables import Tables, number, text

_CLAIM = "time_suspended"


class Workload(NamedTuple):
    """One session's. Times are in seconds."""

    #: When a server took on its work. This outlives a server that dies, so the next one resumes.
    claimed_at: float | None
    #: When its last turn ended, and when the newest prompt in its queue came. 0 for none.
    idle_at: float
    queued_at: float
    #: Its background commands and subagents, until their end has been put in its queue.
    jobs: frozenset[str]
    #: The subagents below it that a server has claimed.
    subagents: tuple[str, ...]


def workload_of(tables: Tables, session_id: str) -> Workload | None:
    """None for a session of OpenCode 1, or of a version that records no claims."""
    if not _has_claims(tables):
        return None
    sql = f"SELECT {_CLAIM}, time_idle FROM session_v2 WHERE id = ?"
    if not (found := tables.rows(sql, session_id)):
        return None
    claimed, idle = map(number, found[0])
    own = "WHERE session_id = ?"
    queued = tables.aggregate(f"SELECT max(time_created) FROM session_inbox {own}", session_id)
    jobs = tables.rows(f"SELECT id FROM job {own}", session_id)
    below = f"""WITH RECURSIVE below (id) AS (
                    SELECT id FROM session_v2 WHERE parent_id = ?
                    UNION SELECT s.id FROM session_v2 s JOIN below ON s.parent_id = below.id)
                SELECT id FROM below JOIN session_v2 USING (id) WHERE {_CLAIM} IS NOT NULL"""
    return Workload(
        claimed / 1000 if claimed else None,
        idle / 1000,
        queued / 1000,
        frozenset(text(job) for (job,) in jobs),
        tuple(text(child) for (child,) in tables.rows(below, session_id)),
    )


def sessions_at_work(tables: Tables) -> list[str]:
    if not _has_claims(tables):
        return []
    sql = f"SELECT id FROM session_v2 WHERE {_CLAIM} IS NOT NULL UNION SELECT session_id FROM job"
    return [text(session_id) for (session_id,) in tables.rows(sql)]


def _has_claims(tables: Tables) -> bool:
    if not {"session_v2", "session_inbox", "job"} <= tables.names:
        return False
    columns = {
        text(name) for (name,) in tables.rows("SELECT name FROM pragma_table_info('session_v2')")
    }
    return {_CLAIM, "time_idle"} <= columns
