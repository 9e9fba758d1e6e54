"""How search by meaning stands, for `sync`, `sources` and `doctor`."""

import math

from watchd.api.maintenance import SemanticStatus
from watchd.errors import WatchError
from watchd.index.semantic.model import Model, is_on
from watchd.index.semantic.tables import backlog_of
from watchd.index.storage.schema import Db
from watchd.settings.paths import Home


def read_status(db: Db, home: Home, failure: WatchError | None = None) -> SemanticStatus:
    if not is_on(home):
        return {"enabled": False}
    try:
        left = backlog_of(db, (model := Model.of(home)).require_stamp())
    except WatchError as error:
        return {"enabled": True, "problem": str(error)}
    status: SemanticStatus = {
        "enabled": True,
        "model": model.name,
        "passages": db.execute("SELECT count(*) FROM main.passages").get if left.is_current else 0,
        "messages_left": left.messages,
        "seconds_left": math.ceil(left.seconds),
    }
    return {**status, "problem": str(failure)} if failure else status
