"""Finding out whether a hub can be used, without the check-in that would change it."""

from watchd.hub.db import schema
from watchd.hub.db.connect import open_connection, translate_errors
from watchd.hub.membership import Membership

_IS_ANOTHERS = "SELECT FROM hosts WHERE name = %s AND machine IS DISTINCT FROM %s"


async def probe(membership: Membership) -> None:
    connection = await open_connection(membership)
    try:
        with translate_errors(membership):
            await schema.version_of(connection)
            found = await connection.execute(_IS_ANOTHERS, (membership.host, membership.machine))
    finally:
        connection.pgconn.finish()
    if found.rowcount:
        raise membership.name_lost()
