"""A stand-in for Codex's background server, which is all that knows of a pending approval."""

import json
import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import unix_serve


class AppServer:
    def __init__(self, codex):
        self.flags = {}
        self.asked = []
        path = codex.root / "app-server-control" / "app-server-control.sock"
        path.parent.mkdir(parents=True)
        listener = codex.box.enter_context(unix_serve(self._serve, str(path)))
        threading.Thread(target=listener.serve_forever, daemon=True).start()

    def _serve(self, connection):
        with suppress(ConnectionClosed):  # A client does not wait to say goodbye.
            self._answer(connection)

    def _answer(self, connection):
        for request in map(json.loads, connection):
            thread = request.get("params", {}).get("threadId")
            status = {"type": "active", "activeFlags": self.flags.get(thread, [])}
            if "id" in request:
                reply = {"id": request["id"], "result": {"thread": {"status": status}}}
                connection.send(json.dumps(reply))
            self.asked.append(request["method"])
